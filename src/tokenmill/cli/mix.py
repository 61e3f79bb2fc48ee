from typing import Any

import click

from tokenmill.cli.options import (
    GroupedCommand,
    dataset_command,
    list_argument,
    own_options,
    setting_options,
)
from tokenmill.recipe.on_datasets import MIX_SETTINGS, MixOptions, mix_request
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json, print_rows, say


@click.command(
    "mix", cls=GroupedCommand, params=[*own_options(MixOptions), *setting_options(MIX_SETTINGS)]
)
@list_argument("inputs", "DATASET[=SHARE]...")
@click.option("-o", "--output", metavar="DIR", help="The folder for the mixture.")
@click.option("--preview", is_flag=True, help="Print the plan, and write nothing.")
@dataset_command
def command(config: str | None, preview: bool, as_json: bool, **options: Any) -> None:
    """Make one dataset from several, by shares of a token budget.

    \b
        tokenmill mix web=0.7 code=0.2 books=0.1 -o mixed --tokens 2B --max-epochs 4
        tokenmill mix 'languages@*' -o mixed --temperature 3

    DATASET@NAME is one category of a dataset, and DATASET@* is each of them. Without shares,
    sources count by their size. Only train is mixed; val and test are carried over.
    """
    request, own = mix_request(options, config)
    with Progress() as progress:
        from tokenmill.build.mixing.mixer import Mixer
        from tokenmill.build.mixing.shares import MixPlan
        from tokenmill.render.summary import plan_lines, print_run

        def show(plan: MixPlan) -> None:
            progress.clear()
            print_rows([("Plan", plan_lines(plan.sources))], err=as_json)

        mixer = Mixer(request, own, progress, show)
        made = mixer.preview() if preview else mixer.run()
    if not isinstance(made, MixPlan):
        print_run(made.dataset.manifest, made, request.require_output(), progress, as_json)
        return
    print_json(made.to_json()) if as_json else print_rows(("Note", note) for note in made.notes)
    for warning in made.warnings:
        say(warning, label="Warning")

from typing import Any

import click

from tokenmill.cli.options import (
    GroupedCommand,
    config_option,
    json_option,
    list_argument,
    own_options,
    setting_options,
)
from tokenmill.recipe.training_request import CORPUS_OPTIONS, make_training_request
from tokenmill.recipe.vocabulary import VocabularyOptions
from tokenmill.render.progress import Progress
from tokenmill.render.terminal import print_json

_OWN = own_options(VocabularyOptions)


@click.command(
    "train-tokenizer", cls=GroupedCommand, params=[*_OWN, *setting_options(CORPUS_OPTIONS)]
)
@list_argument("inputs", "INPUT[=SHARE]...")
@click.option("-o", "--output", metavar="DIR", help="The folder for the tokenizer.")
@config_option
@json_option
def command(config: str | None, as_json: bool, **options: Any) -> None:
    """Train a new tokenizer, or add tokens to an existing one.

    \b
        tokenmill train-tokenizer corpus/ -o tok --vocab-size 32768 --compare gpt2
        tokenmill train-tokenizer kashmiri/ -o tok --extend gpt2 --add 2000

    It reads and cleans as pack does, and never learns from a val or test split. The folder is a
    tokenizer for -t, and for transformers.
    """
    request = make_training_request(options, config)
    from tokenmill.render.training_view import print_training
    from tokenmill.tokenizer_training.trainer import train

    with Progress() as progress:
        result = train(request, progress)
    print_json(result.to_json()) if as_json else print_training(result)

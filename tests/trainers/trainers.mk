# The trainers' own readers and writers. They conflict, so each has an environment in .venvs/.
TRAINERS := megatron olmo datatrove dolma

.PHONY: trainers setup-trainers

trainers: setup-trainers
	TOKENMILL_NO_SKIPS=1 $(BIN)/pytest tests/trainers

setup-trainers: .venv/.full $(TRAINERS:%=.venvs/%/.installed)

.venvs/dolma/.installed: requirements/dolma.txt
	$(PYTHON) -m venv .venvs/dolma
	.venvs/dolma/bin/pip install --quiet --no-deps -r $<
	touch $@

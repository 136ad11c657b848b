PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# A value from the command line reaches the shell as a variable, so any path stays one word.
export DATA_DIR OUT
on = $(filter-out 0 no false,$(1))
STUDY_FLAGS = $(if $(call on,$(QUICK)),--quick) $(if $(call on,$(EXTRAS)),--extras) \
	$(if $(DATA_DIR),--data_dir="$$DATA_DIR") $(if $(OUT),--out="$$OUT") $(FLAGS)
DEMO_FLAGS = --quick --dataset=digits $(FLAGS)

.PHONY: help venv demo test lint reproduce-cvl reproduce-bcaps reproduce-guided tensorboard benchmark report
MAKEFLAGS += --no-print-directory

help:
	@echo "demo             both studies in small, offline, on scikit-learn's digits"
	@echo "reproduce-cvl    the CVL paper's protocol and its report"
	@echo "reproduce-bcaps  the B-Caps paper's protocol and its report"
	@echo "reproduce-guided the study of our guided preset and its report"
	@echo "                 QUICK=1 EXTRAS=1 DATA_DIR=DIR OUT=DIR FLAGS=\"--epochs=5\""
	@echo "tensorboard      watch the runs under OUT, or under runs"
	@echo "report           rebuild the reports under OUT, or the recorded ones, from their records"
	@echo "benchmark        time the layers and the training steps"
	@echo "venv test lint"

venv: $(VENV)/.installed

$(VENV)/.installed: requirements.txt setup.cfg
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11 or newer is needed: pass PYTHON=...')"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[dev]"
	@touch $@

demo: venv
	@$(BIN)/python -m experiments.reproduce_cvl --out="$${OUT:-runs}/demo-cvl" --epochs=20 $(DEMO_FLAGS)
	@$(BIN)/python -m experiments.reproduce_bcaps --out="$${OUT:-runs}/demo-bcaps" --epochs=8 $(DEMO_FLAGS)

reproduce-cvl reproduce-bcaps reproduce-guided: reproduce-%: venv
	@$(BIN)/python -m experiments.reproduce_$* $(STUDY_FLAGS)

report: venv
	@$(BIN)/python -m experiments.rebuild_report --studies="$${OUT:-docs/results}"

tensorboard: venv
	$(BIN)/tensorboard --logdir="$${OUT:-runs}" --host=127.0.0.1 $(FLAGS)

benchmark: venv
	@$(BIN)/python -m experiments.benchmark $(if $(OUT),--out="$$OUT") $(FLAGS)

test: venv
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile \
		--no-loadscope-reorder $(FLAGS)

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

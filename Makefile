VENV ?= .venv
BIN := $(VENV)/bin

# A value from the command line reaches the shell as a variable, so any path stays one word.
export DATA_DIR OUT
on = $(filter-out 0 no false,$(1))
DATA_FLAG = $(if $(DATA_DIR),--data_dir="$$DATA_DIR")
STUDY_FLAGS = $(if $(call on,$(QUICK)),--quick) $(if $(call on,$(EXTRAS)),--extras) \
	$(DATA_FLAG) $(if $(OUT),--out="$$OUT") $(FLAGS)
PYTEST = $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile \
	--no-loadscope-reorder

# The Pythons that the pinned packages are built for.
CANDIDATES = $(or $(PYTHON),python3 python3.13 python3.12 python3.11)
SUITS = import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
GPU_EXTRA = $(if $(filter jax,$(KERAS_BACKEND)),jax-gpu,gpu)
INSTALLED = $(VENV)/.installed$(if $(call on,$(GPU)),-$(GPU_EXTRA))

QUESTIONS = $(addprefix question-,mixers routings depth robustness normalisation)

.PHONY: help venv demo test test-slow lint reproduce-cvl reproduce-bcaps reproduce-guided \
	reproduce-templates reproduce-generation reproduce-photos tensorboard benchmark report \
	check-gpu $(QUESTIONS)
MAKEFLAGS += --no-print-directory

help:
	@echo "demo             both models, trained offline on scikit-learn's digits"
	@echo "reproduce-cvl    the CVL paper's protocol and its report"
	@echo "reproduce-bcaps  the B-Caps paper's protocol and its report"
	@echo "reproduce-guided the study of our guided preset and its report"
	@echo "reproduce-templates  the study of our templates preset and its report"
	@echo "reproduce-generation  our study of the images that B-Caps draws, and its report"
	@echo "                 QUICK=1 EXTRAS=1 DATA_DIR=DIR OUT=DIR FLAGS=\"--epochs=5\""
	@echo "reproduce-photos our study of capsules-cluster, on DATA_DIR/photos"
	@echo "question-NAME    our study of mixers, routings, depth, robustness or normalisation"
	@echo "tensorboard      watch the runs under OUT, or under runs"
	@echo "report           rebuild the reports under OUT, or the recorded ones, from their records"
	@echo "benchmark        time the layers and the training steps"
	@echo "check-gpu        compare the layers and both models on a GPU with the CPU"
	@echo "venv test test-slow lint"
	@echo "GPU=1 with any of them installs CUDA's libraries too"
	@echo "KERAS_BACKEND=jax before any of them but benchmark and the tests runs it on JAX"

venv: $(INSTALLED)

$(INSTALLED): requirements.txt setup.cfg
	@for python in $(if $(PYTHON),,$(BIN)/python) $(CANDIDATES); do \
		"$$python" -c '$(SUITS)' 2>/dev/null || continue; \
		[ "$$python" = $(BIN)/python ] || "$$python" -m venv $(VENV); exit; \
	done; \
	echo "error: Python 3.11, 3.12 or 3.13 is needed, and none of these is one: $(CANDIDATES)." \
		"Install one, or name it with PYTHON=..." >&2; exit 1
	$(BIN)/pip install --quiet --prefer-binary --constraint requirements.txt \
		--editable ".[dev$(if $(call on,$(GPU)),$(COMMA)$(GPU_EXTRA))]"
	@touch $(VENV)/.installed $@
COMMA := ,

demo: venv
	@$(BIN)/python -m experiments.demo --out="$${OUT:-runs}/demo" $(FLAGS)

reproduce-cvl reproduce-bcaps reproduce-guided reproduce-templates reproduce-generation \
		reproduce-photos: reproduce-%: venv
	@$(BIN)/python -m experiments.reproduce_$* $(STUDY_FLAGS)

$(QUESTIONS): question-%: venv
	@$(BIN)/python -m experiments.question $* $(STUDY_FLAGS)

report: venv
	@$(BIN)/python -m experiments.rebuild_report --studies="$${OUT:-docs/results}"

tensorboard: venv
	$(BIN)/tensorboard --logdir="$${OUT:-runs}" --host=127.0.0.1 $(FLAGS)

benchmark: venv
	@$(BIN)/python -m experiments.benchmark $(if $(OUT),--out="$$OUT") $(DATA_FLAG) $(FLAGS)

check-gpu: venv
	@$(BIN)/python -m experiments.check_gpu $(FLAGS)

test: venv
	$(PYTEST) -m "not slow" $(FLAGS)

test-slow: venv
	$(PYTEST) -m slow $(FLAGS)

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

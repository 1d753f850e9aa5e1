# Real torchrun and JAX are several gigabytes, so they have an environment of their own and stay out of `make test`.
TRAINING_VENV ?= .venv-training

.PHONY: test-training lock-training

$(TRAINING_VENV)/.installed: requirements/training.txt | $(INSTALLED)
	$(BIN)/uv venv --quiet --allow-existing --python $(PYTHON_VERSION) $(TRAINING_VENV)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(TRAINING_VENV) --require-hashes -r requirements/training.txt
	touch $@

test-training: programs $(TRAINING_VENV)/.installed
	TRAINING_VENV=$(abspath $(TRAINING_VENV)) $(BIN)/pytest tests/training/frameworks.py

lock-training: install
	$(LOCK) requirements/training.in -o requirements/training.txt

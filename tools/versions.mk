# xpk and gcluster install JobSet 0.8 to 0.10, so users' clusters have these. Each entry is JOBSET+KUEUE.
VERSIONS ?= v0.8.0+v0.17.0 v0.10.1+v0.17.8 v0.12.0+v0.17.8

.PHONY: test-versions

test-versions: programs
	@failed=; for pair in $(VERSIONS); do \
		export SLICEWRIGHT_JOBSET_VERSION=$${pair%+*} SLICEWRIGHT_KUEUE_VERSION=$${pair#*+}; \
		echo "JobSet $$SLICEWRIGHT_JOBSET_VERSION with Kueue $$SLICEWRIGHT_KUEUE_VERSION"; \
		$(BIN)/slicewright lab fetch && $(BIN)/pytest -n 3 tests/e2e tests/real/test_programs.py || failed="$$failed $$pair"; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

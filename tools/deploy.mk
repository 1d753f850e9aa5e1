IMAGE ?= slicewright:0.1.0
BUILDER ?= docker

.PHONY: image test-kind deploy-tools

programs: deploy-tools

deploy-tools: install
	$(BIN)/python -c 'from slicewright.lab import tools; list(map(tools.tool, tools.PACKAGES))'

image:
	$(BUILDER) build $(if $(BASE),--build-arg BASE=$(BASE)) --tag $(IMAGE) .

# The tests start the operator themselves, as the chart's ServiceAccount, so that they can put faults in its way.
# Simulated nodes serve no logs on kind.
test-kind: install
	$(BIN)/slicewright lab up --backend kind --dir .lab --fleet none --no-operator --pod-seconds 0
	SLICEWRIGHT_TEST_LAB=.lab $(BIN)/pytest tests/e2e -m 'not local_lab' -k 'not logs'; \
		result=$$?; $(BIN)/slicewright lab down --dir .lab; exit $$result

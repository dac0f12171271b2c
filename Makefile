export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: test e2e lint tools

test: tools ## Run the unit, property and real-API-server tests
	cargo test --locked

e2e: ## Install the chart on a real node in private namespaces; needs root
	scripts/e2e/run
	scripts/e2e/workers

lint: ## Check formatting, and run clippy and shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	scripts/tools shellcheck
	git grep -lE '^(#!.*(ba)?sh|# shellcheck shell=)' -- scripts benches .ci | xargs .tools/bin/shellcheck -x

tools:
	@scripts/tools etcd kube-apiserver kubectl helm

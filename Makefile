export PATH := $(CURDIR)/.tools/bin:$(PATH)

GATE := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)/debug/k3k-gate

.PHONY: help demo test e2e bench fuzz lint docs build tools

help: ## List these targets
	@sed -n 's/:.*## /\t/p' $(MAKEFILE_LIST)

demo: tools build ## Show the main job on real API servers; KEEP=1 leaves them up
	@scripts/demo "$(GATE)"

test: tools ## Run the unit, property and real-API-server tests
	cargo test --locked

e2e: ## Install the chart on a real node in private namespaces; needs root
	scripts/e2e/run
	scripts/e2e/workers

bench: tools ## Measure what docs/performance.md reports; ONLY="opa check" picks some
	@scripts/tools opa
	cargo bench --locked --bench compare -- $(ONLY)

fuzz: ## Fuzz the review handler and our parsers; needs cargo-fuzz
	scripts/fuzz $(ONLY)

lint: ## Check formatting, and run clippy, shellcheck and OPA's checker
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	@scripts/tools shellcheck opa
	git grep -lE '^(#!.*(ba)?sh|# shellcheck shell=)' -- scripts .ci | xargs shellcheck -x
	opa fmt --fail --diff benches/policy.rego
	opa check --strict benches/policy.rego

docs: build ## Regenerate docs/rules.md and the chart's CRDs
	"$(GATE)" explain --markdown >docs/rules.md
	for name in addons cluster-api private-access; do \
	  "$(GATE)" crds $$name >charts/k3k-gate/crds-optional/$$name.yaml || exit; \
	done

build:
	cargo build --locked

tools:
	@scripts/tools etcd kube-apiserver kubectl helm

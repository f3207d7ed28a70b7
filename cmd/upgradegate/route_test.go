package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"triptych.dev/triptych/internal/shared/cli"
	"triptych.dev/triptych/internal/upgradegate/verdict"
)

const widget = `
kind: ClusterServiceVersion
metadata: {name: widget.v1, namespace: team-a, annotations: {operatorhub.io/ui-metadata-max-k8s-version: "1.34"}}
`

const widgetGraph = `
---
kind: InstalledOperator
metadata: {name: widget.v1, namespace: team-a}
status:
  package: widget
  subscription: widget
  channel: stable
  updatesKnown: true
  upgradeGraph:
    format: 1
    versions:
    - {name: widget.v1, version: 1.0.0, next: [{channel: stable, to: [1, 99, -1]}], provides: [5], requires: [5]}
    - {name: widget.v2, version: 2.0.0, maxKubernetesVersion: "1.35", next: [{channel: stable, to: [2, 1, 0]}]}
    - {name: widget.v3, version: 3.0.0, maxKubernetesVersion: "1.36", minKubeVersion: 1.35.0}
`

const deprecated = "  deprecations: [{scope: Channel, name: stable, message: Follow fast.}]\n"

func TestRouteTable(t *testing.T) {
	_, got, _ := run(t, widget+widgetGraph+deprecated, "route -f - --current 1.34 --target 1.36")
	want := `There is a route from 1.34 to Kubernetes 1.36.
There is 1 warning.

STEP   KIND       NAMESPACE   NAME     FROM    TO      CHANNEL
1      Operator   team-a      widget   1.0.0   2.0.0   stable
2      Cluster    -           -        1.34    1.35    -
3      Operator   team-a      widget   2.0.0   3.0.0   stable
4      Cluster    -           -        1.35    1.36    -

NAMESPACE   NAME        WARNING
team-a      widget.v1   Its channel stable is deprecated: Follow fast.
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRouteAndStrictExitStatus(t *testing.T) {
	t.Setenv("RELEASE_VERSION", "")
	const whole, warned = widget + widgetGraph, widget + widgetGraph + deprecated
	for _, tc := range []struct {
		stdin, args string
		exit        int
		says        string
	}{
		{whole, "route --current 1.34 --target 1.36 --strict -o json", 0, `"found": true`},
		{whole, "route --current 1.34 --target 1.34", 0, "already"},
		{whole, "route --current 1.34 --target 1.38", 1, "can be reached is 1.36. team-a/widget ends it"},
		{whole, "route --current 1.34 --target 1.38 -o json", 1, `"furthestVersion": "1.36"`},
		{whole, "route --target 1.36", 2, "--current"},
		{whole, "route --current 1.34 --target 1.9999", 2, "nearer target"},
		{widget, "route --current 1.34", 2, "no InstalledOperator"},
		{strings.Replace(whole, "format: 1", "format: 2", 1), "route --current 1.34", 2, "format"},
		{strings.Replace(whole, "1.35.0", "1.35.7", 1), "route --current 1.34 --target 1.36", 0, "at least Kubernetes 1.35.7"},
		{whole + "  phase: Replacing", "route --current 1.34", 2, "is replacing widget.v1"},
		{warned, "route --current 1.34 --strict", 1, "deprecated"},
		{warned, "check --target 1.34", 0, "deprecated"},
		{warned, "check --target 1.34 --strict -o json", 1, `"reason": "WarningsFound"`},
		{whole, "check --target 1.34 --strict", 0, "No operator blocks"},
	} {
		if exit, stdout, stderr := run(t, tc.stdin, tc.args+" -f -"); exit != tc.exit || !strings.Contains(stdout+stderr, tc.says) {
			t.Errorf("%s: want %d and %q, got %d\nstdout: %s\nstderr: %s", tc.args, tc.exit, tc.says, exit, stdout, stderr)
		}
	}
}

func TestARolledBackVersionIsAvoidedOrNamed(t *testing.T) {
	const hold = "widget.v3 was taken back."
	withoutVersions, _, _ := strings.Cut(widgetGraph, "    - {name: widget.v1")
	graph := func(limitOfV2 string) string {
		return widget + withoutVersions + `
    - {name: widget.v1, version: 1.0.0, next: [{channel: stable, to: [2, 1]}]}
    - {name: widget.v2, version: 2.0.0, maxKubernetesVersion: "` + limitOfV2 + `"}
    - {name: widget.v3, version: 3.0.0, hold: ` + hold + `}
`
	}
	const args = " -f - --current 1.34 --target 1.35"
	if _, got, _ := run(t, strings.Replace(graph("1.35"), ", hold: "+hold, "", 1), "route"+args); !strings.Contains(got, "3.0.0") {
		t.Errorf("without a rollback the route should take the newest:\n%s", got)
	}
	if _, got, _ := run(t, graph("1.35"), "route"+args); !strings.Contains(got, "2.0.0") || strings.Contains(got, "3.0.0") {
		t.Errorf("the route should avoid what was rolled back:\n%s", got)
	}
	for _, command := range []string{"route", "check"} {
		if _, got, _ := run(t, graph("1.34"), command+args); !strings.Contains(got, "3.0.0") || !strings.Contains(got, hold) {
			t.Errorf("%s should name the rollback of the only update that will do:\n%s", command, got)
		}
	}
}

func TestStrictCannotTellWithoutAllTheEvidence(t *testing.T) {
	v := verdict.Verdict{Unchecked: []string{"the API server's metrics are forbidden"}}
	if err := (&question{}).exit(v, true); err != nil {
		t.Errorf("without --strict: %v", err)
	}
	err := (&question{strict: true}).exit(v, true)
	if err == nil || errors.Is(err, cli.ErrNo) || !strings.Contains(err.Error(), v.Unchecked[0]) {
		t.Errorf("with --strict: %v", err)
	}
}

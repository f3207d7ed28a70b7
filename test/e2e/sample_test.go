//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/sample"
	"triptych.dev/triptych/test/suite"
)

// greeter is one test's copy of the sample operator. Its package, Deployment and namespace all have the same name.
type greeter struct {
	name   string
	source *operatorsv1alpha1.CatalogSource
}

// publishGreeter pushes the copy's catalog. The test creates the CatalogSource.
func publishGreeter(t *testing.T) greeter {
	t.Helper()
	name := namespace(t)
	bundles, err := sample.Bundles(name, sampleImage)
	suite.Must(t, err)
	catalog, err := fixture.Publish(t.Context(), host+"/"+name, bundles...)
	suite.Must(t, err)
	return greeter{name: name, source: fixture.Source(name, "samples", catalog.Image)}
}

func (g greeter) subscription(channel string) *operatorsv1alpha1.Subscription {
	sub := fixture.Subscription(g.name, g.name, g.source)
	sub.Spec.Channel = channel
	return sub
}

func (g greeter) csv(version string) string { return g.name + ".v" + version }

// group is the API group of the copy's Greetings.
func (g greeter) group() string { return g.name + ".sample.triptych.dev" }

// greet creates a Greeting, and waits for the running operator to answer it with a ConfigMap.
func (g greeter) greet(t *testing.T, who, salutation string) {
	t.Helper()
	manifest := fmt.Sprintf("{apiVersion: %s/v1, kind: Greeting, metadata: {name: %s}, spec: {name: %[2]s}}", g.group(), who)
	// Just after a rollout, the webhook's Service may still lead to the old pod.
	suite.Eventually(t, func() error { return kube.TryApply(t.Context(), g.name, manifest) })
	card := &corev1.ConfigMap{ObjectMeta: fixture.Meta(g.name, who)}
	kube.Await(t, card, func() error {
		if want := fmt.Sprintf("%s, %s, from %s", salutation, who, g.name); card.Data["message"] != want {
			return fmt.Errorf("the operator says %q, want %q", card.Data["message"], want)
		}
		return nil
	})
}

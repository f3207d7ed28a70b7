package faults_test

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/component"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/registry"
	"triptych.dev/triptych/test/suite"
)

const (
	home, target = "home", "target"
	widget       = `{apiVersion: app.example.com/v1, kind: Widget, metadata: {name: precious}, spec: {size: 3}}`
)

// world is the three binaries and a registry. Every life in it uses the same
// names, so that hashed names compare too.
type world struct {
	binaries map[component.Name]*binary
	registry *gateway
	catalog  string
	// before is what the cluster held before the first life.
	before map[types.UID]bool
}

func configMap(name string) registry.Files {
	return registry.Files{"manifests/config.yaml": fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {a: b}}", name)}
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{binaries: map[component.Name]*binary{}, registry: &gateway{server: registry.Handler()}}
	server := httptest.NewServer(w.registry)
	t.Cleanup(server.Close)
	app := func(version, replaces, limit, config string) registry.Files {
		return fixture.Operator{Package: "app", Version: version, Replaces: replaces, Files: configMap(config),
			Edit: func(csv *operatorsv1alpha1.ClusterServiceVersion) {
				fixture.MaxOpenShift(limit)(csv)
				fixture.Webhook(csv)
				csv.Spec.CustomResourceDefinitions.Required = []operatorsv1alpha1.CRDDescription{{Name: "widgets.library.example.com", Version: "v1", Kind: "Widget"}}
			}}.Bundle()
	}
	catalog, err := fixture.Publish(t.Context(), server.Listener.Addr().String()+"/faults",
		app("1.0.0", "", "4.17", "old"), app("1.1.0", "1.0.0", "4.18", "new"), fixture.Operator{Package: "library", Version: "1.0.0"}.Bundle())
	suite.Must(t, err)
	w.catalog = catalog.Image

	cluster.Create(t, &corev1.Namespace{ObjectMeta: fixture.Meta("", home)}, &corev1.Namespace{ObjectMeta: fixture.Meta("", target)},
		&v1alpha1.UnpackPolicy{
			ObjectMeta: fixture.Meta(component.DefaultSystemNamespace, "brisk"),
			Spec: v1alpha1.UnpackPolicySpec{Retry: &v1alpha1.RetryPolicy{
				MinInterval: &metav1.Duration{Duration: 100 * time.Millisecond}, MaxInterval: &metav1.Duration{Duration: 500 * time.Millisecond},
			}},
		})
	for i, name := range component.All {
		w.binaries[name] = startBinary(t, name, newDice(10+i))
	}
	cluster.Await(t, &v1alpha1.UpgradeGate{ObjectMeta: fixture.Meta("", v1alpha1.ClusterGateName)}, nil)
	w.before = map[types.UID]bool{}
	for _, obj := range w.objects(t) {
		w.before[obj.GetUID()] = true
	}
	return w
}

func (w *world) clearFaults() {
	w.registry.clear()
	for _, b := range w.binaries {
		b.clear()
	}
}

// live installs an operator with its dependency, upgrades it and uninstalls it,
// and returns what the cluster holds after each stage. That must be want, where it is given.
// After the upgrade, when there is most to go wrong, it also listens for writes as long as silence.
func (w *world) live(t *testing.T, d disturbance, want [3]state, silence time.Duration) [3]state {
	t.Helper()
	source := fixture.Source(component.DefaultGlobalCatalogNamespace, "faults", w.catalog)
	sub := fixture.Subscription(home, "app", source)
	sub.Annotations = map[string]string{v1alpha1.AnnotationVersion: "1.0.0", v1alpha1.AnnotationOnDelete: v1alpha1.OnDeleteUninstall}
	gate := &v1alpha1.UpgradeGate{
		ObjectMeta: fixture.Meta("", "what-if"),
		Spec:       v1alpha1.UpgradeGateSpec{Platform: v1alpha1.PlatformOpenShift, CurrentVersion: "4.17"},
	}
	stage := func(want state, silence time.Duration, act, await func()) state {
		func() {
			defer d.during(t, w, act)()
			await()
		}()
		return w.rest(t, want, silence)
	}
	defer w.reset(t)

	installed := stage(want[0], 0,
		func() { d.create(t, []client.Object{source, fixture.Group(home, target), sub, gate}) },
		func() {
			cluster.AwaitSucceeded(t, home, "app.v1.0.0")
			cluster.AwaitSucceeded(t, home, "library.v1.0.0")
		})
	suite.Eventually(t, func() error { return cluster.TryApply(t.Context(), target, widget) })
	upgraded := stage(want[1], silence,
		func() { cluster.Edit(t, sub, func() { delete(sub.Annotations, v1alpha1.AnnotationVersion) }) },
		func() {
			cluster.AwaitSucceeded(t, home, "app.v1.1.0")
			cluster.AwaitGone(t, fixture.CSV(home, "app.v1.0.0"))
		})
	removed := stage(want[2], 0,
		func() { suite.Must(t, cluster.Client.Delete(t.Context(), sub)) },
		func() { cluster.AwaitGone(t, fixture.CSV(home, "app.v1.1.0")) })
	return [3]state{installed, upgraded, removed}
}

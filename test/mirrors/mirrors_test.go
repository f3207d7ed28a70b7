// Package mirrors_test installs operators on a cluster that cannot, or may not, reach their own registry.
package mirrors_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/controllers/catalog"
	"triptych.dev/triptych/controllers/unpacker"
	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/registry"
	"triptych.dev/triptych/test/suite"
)

var (
	cluster      *suite.Cluster
	globalSecret = types.NamespacedName{Namespace: "openshift-config", Name: "pull-secret"}
)

func TestMain(m *testing.M) {
	os.Exit(suite.Main(m, func(c *suite.Cluster) {
		cluster = c
		forCatalog, forUnpacker := catalog.DefaultOptions(), unpacker.DefaultOptions()
		forCatalog.GlobalPullSecret, forUnpacker.GlobalPullSecret = globalSecret, globalSecret
		c.Go(c.RunStandIn)
		c.Go(func(ctx context.Context) error { return catalog.Run(ctx, c.ConfigOf(manager.Catalog), forCatalog) })
		c.Go(func(ctx context.Context) error { return unpacker.Run(ctx, c.ConfigOf(manager.Unpacker), forUnpacker) })
	}))
}

// site has an operator whose images are named after the source, and are only in the mirror, below olm.
type site struct {
	*testing.T
	ns             string
	source, mirror *registry.Fronted
	catalog        string
	bundle         string
}

func newSite(t *testing.T, secure bool) site {
	s := site{T: t, ns: cluster.Namespace(t), source: registry.StartFronted(false), mirror: registry.StartFronted(secure)}
	t.Cleanup(s.source.Close)
	t.Cleanup(s.mirror.Close)
	published, err := fixture.Publish(t.Context(), s.mirror.Back+"/olm", fixture.Operator{Package: s.ns, Version: "1.0.0"}.Bundle())
	suite.Must(t, err)
	original := strings.NewReplacer(s.mirror.Back+"/olm", s.source.Host+"/acme").Replace
	for name, text := range published.Configs {
		published.Configs[name] = []byte(original(string(text)))
	}
	_, err = registry.PushCatalog(t.Context(), published.Image, published.Configs)
	suite.Must(t, err)
	s.catalog, s.bundle = original(published.Image), original(published.Bundles[0].Image)
	return s
}

func (s site) install(source *operatorsv1alpha1.CatalogSource) {
	cluster.Create(s, fixture.Group(s.ns, s.ns), fixture.Subscription(s.ns, s.ns, source))
	cluster.AwaitSucceeded(s, s.ns, s.ns+".v1.0.0")
}

func (s site) expectSourceUntouched() {
	if n := s.source.Count(func(*http.Request) bool { return true }); n > 0 {
		s.Errorf("%d requests have reached the source", n)
	}
}

func hasReason(conditions []metav1.Condition, reason string) error {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready == nil || ready.Reason != reason {
		return fmt.Errorf("want %s, got %+v", reason, ready)
	}
	return nil
}

func (s site) await(source *operatorsv1alpha1.CatalogSource, reason string) {
	s.Helper()
	cluster.Await(s, source, func() error { return hasReason(source.Status.Conditions, reason) })
}

func TestAnInstallThroughARenamingMirror(t *testing.T) {
	s := newSite(t, false)
	cluster.Apply(t, s.ns, fmt.Sprintf(`{apiVersion: triptych.dev/v1alpha1, kind: UnpackPolicy, metadata: {name: p}, spec: {registry: {
		mirrorSets: [{source: "%s/acme", mirrors: ["%[2]s/empty", "%[2]s/olm"], neverContactSource: true}]}}}`,
		s.source.Host, s.mirror.Host))
	source, missing := fixture.Source(s.ns, "acme", s.catalog), fixture.Source(s.ns, "missing", s.source.Host+"/acme/missing:1")
	cluster.Create(t, source)
	s.install(source)
	cluster.Create(t, missing)
	s.await(missing, "NotFound")
	s.expectSourceUntouched()
}

// The CRDs come while the components run, as their objects' changes do.
func becomeOpenShift(t *testing.T) {
	const prefix = "0000_10_config-operator_01_"
	cluster.InstallOpenShiftCRDs(t, "config/v1",
		prefix+"imagedigestmirrorsets.crd.yaml", prefix+"imagetagmirrorsets.crd.yaml", prefix+"images.crd.yaml")
}

func TestOpenShiftsConfigurationIsFollowed(t *testing.T) {
	s := newSite(t, true)
	s.mirror.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		if _, password, _ := req.BasicAuth(); password == "global" {
			return false
		}
		w.Header().Set("WWW-Authenticate", "Basic")
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	becomeOpenShift(t)
	apply := func(kind, spec string, args ...any) {
		const manifest = "{apiVersion: config.openshift.io/v1, kind: %s, metadata: {name: cluster}, spec: {%s}}"
		cluster.Apply(t, "", fmt.Sprintf(manifest, kind, fmt.Sprintf(spec, args...)))
	}
	const set = `[{source: "%s/acme", mirrors: ["%s/olm"], mirrorSourcePolicy: NeverContactSource}]`
	apply("ImageDigestMirrorSet", "imageDigestMirrors: "+set, s.source.Host, s.mirror.Host)
	// With only an hourly retry, each step shows that its change is watched.
	cluster.Apply(t, manager.DefaultGlobalCatalogNamespace,
		"{apiVersion: triptych.dev/v1alpha1, kind: UnpackPolicy, metadata: {name: p}, spec: {retry: {minInterval: 1h}}}")
	source := fixture.Source(manager.DefaultGlobalCatalogNamespace, s.ns, s.catalog)
	cluster.Create(t, source)
	s.await(source, v1alpha1.ReasonImageNotAllowed)
	// The component may have seen the catalog before the new API.
	before := s.source.Count(func(*http.Request) bool { return true })

	apply("ImageTagMirrorSet", "imageTagMirrors: "+set, s.source.Host, s.mirror.Host)
	s.await(source, "TLSError")
	cluster.Create(t, &corev1.Namespace{ObjectMeta: fixture.Meta("", globalSecret.Namespace)}, &corev1.ConfigMap{
		ObjectMeta: fixture.Meta(globalSecret.Namespace, "cas"),
		Data:       map[string]string{strings.Replace(s.mirror.Host, ":", "..", 1): s.mirror.CA},
	})
	apply("Image", "additionalTrustedCA: {name: cas}")
	s.await(source, "Denied")
	cluster.Create(t, &corev1.Secret{ObjectMeta: fixture.Meta(globalSecret.Namespace, globalSecret.Name), StringData: map[string]string{
		corev1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {%q: {"username": "u", "password": "global"}}}`, s.mirror.Host),
	}})
	s.install(source)
	if n := s.source.Count(func(*http.Request) bool { return true }); n > before {
		t.Errorf("%d requests have reached the source", n-before)
	}

	own := fixture.Source(s.ns, "own", s.catalog)
	cluster.Create(t, own)
	s.await(own, "Denied")
	for name, request := range map[string]v1alpha1.BundleUnpackSpec{
		"alone":    {Image: s.bundle},
		"unlisted": {Image: s.catalog, CatalogSourceRef: &v1alpha1.CatalogSourceReference{Namespace: source.Namespace, Name: source.Name}},
	} {
		unpack := &v1alpha1.BundleUnpack{ObjectMeta: fixture.Meta(s.ns, name), Spec: request}
		cluster.Create(t, unpack)
		cluster.Await(t, unpack, func() error { return hasReason(unpack.Status.Conditions, "Denied") })
	}

	apply("Image", "registrySources: {blockedRegistries: [%q]}", s.source.Host)
	s.await(source, v1alpha1.ReasonImageNotAllowed)
	apply("Image", "registrySources: {allowedRegistries: [%q]}, additionalTrustedCA: {name: cas}", s.source.Host)
	s.await(source, "Loaded")
	apply("Image", "registrySources: {allowedRegistries: [other.example]}")
	s.await(source, v1alpha1.ReasonImageNotAllowed)
}

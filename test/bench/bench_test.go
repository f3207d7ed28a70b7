//go:build e2e

package bench_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"triptych.dev/triptych/test/controlplane"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/measure"
	"triptych.dev/triptych/test/registry"
)

// Three operators are installed one by one, and then twenty at once.
const singles, together = 3, 20

func BenchmarkInstall(tb *testing.B) {
	b := connect(tb)
	bundles := b.workload(singles + together)
	for run := range *runs {
		catalog, source := b.publish(bundles...)
		slices.SortFunc(catalog.Bundles, func(x, y fixture.Published) int { return strings.Compare(x.Package, y.Package) })

		sites := b.sites(catalog.Bundles)
		for i, s := range sites[:singles] {
			b.quiet(b.mark())
			stagger(run + i**runs)
			b.floor("one install", s)
		}
		b.quiet(b.mark())
		b.floor("20 at once", sites[singles:]...)
		b.clear(sites)

		b.restartControllers()
		started, _ := b.pods()
		sampling, stopSampling := context.WithCancel(b.Context())
		peak := measure.Peak(sampling, 100*time.Millisecond, b.processes(started)...)
		b.record("CatalogSource to READY (s)", b.serve(source))
		sites = b.sites(catalog.Bundles)
		b.createGroups(sites)
		for i, s := range sites[:singles] {
			stagger(run + i**runs)
			b.installOne(source, s)
		}
		start := b.mark()
		b.record("20 at once (s)", b.subscribe(source, sites[singles:]...))
		b.recordWrites("for 20 at once", b.quiet(start))
		controllers, catalogs := b.pods()
		b.record("Anonymous memory with 23 operators (MiB)", b.usage(slices.Concat(controllers, catalogs)).AnonymousMiB)
		b.record("Its peak (MiB)", peak()+b.usage(catalogs).AnonymousMiB)
		stopSampling()
		b.record("CPU time of the controllers (s)", b.usage(controllers).CPU.Seconds())
		if run == *runs-1 {
			b.idle(slices.Concat(controllers, catalogs))
		}
		b.clear(sites)
		b.must(b.client.Delete(b.Context(), source))

		_, source = b.publish(bundles...)
		b.quiet(b.mark())
		b.record("A second CatalogSource on the same base image, to READY (s)", b.serve(source))
		b.must(b.client.Delete(b.Context(), source))
	}
}

// idle measures a product that has nothing to do. Go collects garbage every two minutes even then, and slowly hands memory back.
func (b *bench) idle(pods []corev1.Pod) {
	before := b.usage(pods)
	time.Sleep(*idleFor)
	after := b.usage(pods)
	b.record("Anonymous memory after idling (MiB)", after.AnonymousMiB)
	b.record("CPU time while idling (s)", (after.CPU - before.CPU).Seconds())
}

// stagger starts the nth single install at its own fraction of a second. The kubelet looks at its
// containers once a second, and the wait before a sample begins on that beat, so without this every
// sample would be a whole number of seconds.
func stagger(n int) {
	_, fraction := math.Modf(float64(n) * math.Phi)
	time.Sleep(time.Duration(fraction * float64(time.Second)))
}

func (b *bench) installOne(source *operatorsv1alpha1.CatalogSource, s site) {
	start := b.mark()
	b.record("Subscription to Succeeded (s)", b.subscribe(source, s))
	writes, stages := b.recordWrites("for one install", b.quiet(start)), b.rendered(s)
	objects := len(slices.Concat(stages[:]...)) + 1 // The CSV is one too.
	b.record("Writes beyond one per object", float64(len(writes)-objects))
	conflicts := slices.DeleteFunc(writes, func(r controlplane.Request) bool { return r.Code != http.StatusConflict })
	b.record("Conflicts in one install", float64(len(conflicts)))
}

// recordWrites counts events and the Operator kind apart from the other writes, and returns those others.
func (b *bench) recordWrites(what string, all []controlplane.Request) []controlplane.Request {
	others := slices.DeleteFunc(slices.Clone(all), controlplane.Request.IsEvent)
	events := len(all) - len(others)
	others = slices.DeleteFunc(others, func(r controlplane.Request) bool { return strings.HasPrefix(r.Resource+"/", "operators/") })
	b.record("Writes "+what, float64(len(others)))
	b.record("Events "+what, float64(events))
	b.record("Writes to Operators "+what, float64(len(all)-events-len(others)))
	return others
}

// generatedSites serves a catalog of n generated operators.
func (b *bench) generatedSites(n int) (*operatorsv1alpha1.CatalogSource, []site) {
	var bundles []registry.Files
	for range n {
		bundles = append(bundles, generated().Bundle())
	}
	catalog, source := b.publish(bundles...)
	b.serve(source)
	return source, b.sites(catalog.Bundles)
}

// apart is more than an install takes.
const apart = 4 * time.Second

// The runs overlap, since each mostly waits, but start apart so that their installs do not.
func BenchmarkLateImage(tb *testing.B) {
	b := connect(tb)
	source, sites := b.generatedSites(*runs)
	var appear []func()
	for _, s := range sites {
		s.group.Annotations = map[string]string{
			"operatorframework.io/bundle-unpack-timeout":            "10s",
			"operatorframework.io/bundle-unpack-min-retry-interval": "5s",
		}
		appear = append(appear, b.withdraw(s))
	}
	b.createGroups(sites)

	results := make(chan float64, len(sites))
	for i, s := range sites {
		time.Sleep(apart)
		stagger(i)
		sub := fixture.Subscription(s.group.Namespace, s.Package, source)
		b.Create(b, sub)
		go func() {
			seconds := -1.0
			defer func() { results <- seconds }()
			b.Await(b, sub, func() error {
				if sub.Status.GetCondition(operatorsv1alpha1.SubscriptionBundleUnpackFailed).Status != corev1.ConditionTrue {
					return fmt.Errorf("the unpack has not failed: %+v", sub.Status.Conditions)
				}
				return nil
			})
			seconds = b.succeed([]site{s}, appear[i])
		}()
	}
	for range sites {
		b.record("Image appears after a failed unpack, to Succeeded (s)", <-results)
	}
	b.clear(sites)
	b.must(b.client.Delete(b.Context(), source))
}

// withdraw deletes a bundle's image from the registry, until appear is called.
func (b *bench) withdraw(s site) (appear func()) {
	ref, err := name.NewDigest(s.Image, name.Insecure)
	b.must(err)
	b.must(remote.Delete(ref, remote.WithContext(b.Context())))
	return func() {
		_, err := registry.Push(b.Context(), s.Image, registry.Files(s.Files), s.Annotations)
		b.must(err)
	}
}

// This one comes last, and leaves its namespaces behind: deleting them takes longer than all the rest.
func BenchmarkManyNamespaces(tb *testing.B) {
	b := connect(tb)
	source, sites := b.generatedSites(2 * *runs)
	install := func(what string, sites []site) {
		for _, s := range sites {
			s.group.Spec.TargetNamespaces = nil
			b.createGroups([]site{s})
			start := b.mark()
			b.subscribe(source, s)
			b.recordWrites(what, b.quiet(start))
		}
	}
	install("for one global operator", sites[:*runs])
	b.clear(sites[:*runs])
	for i := range 499 {
		b.Create(b, &corev1.Namespace{ObjectMeta: fixture.Meta("", fmt.Sprintf("%s-%d", source.Name, i))})
	}
	b.namespace()
	install("for one global operator, 500 more namespaces", sites[*runs:])
}

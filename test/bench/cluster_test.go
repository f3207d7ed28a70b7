//go:build e2e

// Package bench_test measures whatever serves OLM's kinds on a cluster with real pods.
// Run it with `make bench`; docs/performance.md has the method.
package bench_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/test/controlplane"
	"triptych.dev/triptych/test/fixture"
	"triptych.dev/triptych/test/measure"
	"triptych.dev/triptych/test/suite"
)

var (
	runs        = flag.Int("runs", 3, "how often each measure is taken")
	idleFor     = flag.Duration("idle", 5*time.Minute, "how long the product idles after the last run's installs")
	catalogBase = flag.String("catalog-base", "", "image that catalogs are built on; OLM needs one that serves /configs")
	pauseImage  = flag.String("pause-image", "", "image of a container that only sleeps; by default REGISTRY/pause:latest")
	auditLog    = flag.String("audit-log", filepath.Join(os.Getenv("NODE_CLUSTER_DIR"), "log", "audit.jsonl"), "the API server's audit log")
)

const catalogNamespace = manager.DefaultGlobalCatalogNamespace

// productNamespaces hold the controllers, and their catalog pods and unpack Jobs.
var productNamespaces = []string{catalogNamespace, manager.DefaultSystemNamespace}

// bench is one benchmark's hold on the cluster.
type bench struct {
	*testing.B
	suite.Kube
	client client.WithWatch
	host   string
	table  measure.Table
}

func connect(b *testing.B) *bench {
	b.Helper()
	log.SetLogger(logr.Discard())
	suite.Timeout = 15 * time.Minute
	host := os.Getenv("REGISTRY")
	if host == "" {
		b.Fatal("set REGISTRY to a plain-HTTP registry that this machine, the nodes and the pods reach")
	}
	*pauseImage = cmp.Or(*pauseImage, host+"/pause:latest")
	cfg, err := new(manager.Options).RESTConfig()
	suite.Must(b, err)
	// The floor watches CRDs, which in JSON would take CPU time from it.
	suite.Must(b, apiutil.AddToProtobufScheme(apiextensionsv1.AddToScheme))
	cfg.WarningHandler = rest.NoWarnings{}
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: controlplane.Scheme()})
	suite.Must(b, err)
	x := &bench{B: b, Kube: suite.On(c), client: c, host: host}
	b.Cleanup(func() { fmt.Println(x.table.String()) })
	return x
}

func (b *bench) must(err error) { b.Helper(); suite.Must(b, err) }

// record prints each sample too, so that a run that fails late still shows what it measured.
func (b *bench) record(name string, sample float64) {
	fmt.Printf("%s: %.4g\n", name, sample)
	b.table.Add(name, sample)
}

// namespace returns a new namespace once pods can be created in it.
func (b *bench) namespace() string {
	name := "bench-" + utilrand.String(6)
	b.Create(b, &corev1.Namespace{ObjectMeta: fixture.Meta("", name)})
	b.Await(b, &corev1.ConfigMap{ObjectMeta: fixture.Meta(name, "kube-root-ca.crt")}, nil)
	return name
}

// pods returns the product's running pods: the controllers', and the others, which serve catalogs.
func (b *bench) pods() (controllers, others []corev1.Pod) {
	for _, ns := range productNamespaces {
		var list corev1.PodList
		b.must(b.client.List(b.Context(), &list, client.InNamespace(ns), client.MatchingFields{"status.phase": "Running"}))
		for _, pod := range list.Items {
			if pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "" {
				controllers = append(controllers, pod)
			} else {
				others = append(others, pod)
			}
		}
	}
	return controllers, others
}

// restartControllers gives each run new processes, so that memory and CPU time count from their start.
func (b *bench) restartControllers() {
	suite.Eventually(b, b.controllersReady)
	old, _ := b.pods()
	for _, pod := range old {
		b.must(b.client.Delete(b.Context(), &pod))
	}
	for _, pod := range old {
		b.AwaitGone(b, &pod)
	}
	suite.Eventually(b, b.controllersReady)
	b.quiet(b.mark())
}

func (b *bench) controllersReady() error {
	var wanted, ready int
	for _, ns := range productNamespaces {
		var list appsv1.DeploymentList
		b.must(b.client.List(b.Context(), &list, client.InNamespace(ns)))
		for _, d := range list.Items {
			wanted, ready = wanted+int(*d.Spec.Replicas), ready+int(d.Status.AvailableReplicas)
		}
	}
	if running, _ := b.pods(); wanted == 0 || ready != wanted || len(running) != wanted {
		return fmt.Errorf("%d of %d controllers in %v are ready", ready, wanted, productNamespaces)
	}
	return nil
}

func (b *bench) usage(pods []corev1.Pod) measure.Usage {
	u, err := measure.Processes(b.processes(pods)...)
	b.must(err)
	return u
}

// processes finds those of the pods by their cgroups, so the node must be this machine.
func (b *bench) processes(pods []corev1.Pod) (pids []int) {
	cgroups, _ := filepath.Glob("/proc/[0-9]*/cgroup")
	for _, path := range cgroups {
		cgroup, _ := os.ReadFile(path)
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			_, container, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
			return strings.Contains(string(cgroup), container)
		}) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	if len(pids) < len(pods) {
		b.Fatalf("found %d processes for %d pods: the cluster's node must be this machine", len(pids), len(pods))
	}
	return pids
}

// mark is the end of the audit log, once that is the end of a line.
func (b *bench) mark() (size int64) {
	f, err := os.Open(*auditLog)
	b.must(err)
	defer f.Close()
	for last := []byte{0}; last[0] != '\n'; {
		size, err = f.Seek(0, io.SeekEnd)
		b.must(err)
		_, err = f.ReadAt(last, size-1)
		b.must(err)
	}
	return size
}

// writes returns the product's writes since a mark.
func (b *bench) writes(since int64) []controlplane.Request {
	f, err := os.Open(*auditLog)
	b.must(err)
	defer f.Close()
	lines, err := io.ReadAll(io.NewSectionReader(f, since, b.mark()-since))
	b.must(err)
	requests, err := controlplane.ParseAudit(lines)
	b.must(err)
	return slices.DeleteFunc(requests, func(r controlplane.Request) bool {
		return !r.IsWrite() || !slices.ContainsFunc(productNamespaces, func(ns string) bool {
			return strings.HasPrefix(r.User, "system:serviceaccount:"+ns+":")
		})
	})
}

// quiet waits for three seconds without a write by the product, and returns its writes since the mark.
func (b *bench) quiet(since int64) []controlplane.Request {
	suite.Eventually(b, func() error {
		start := b.mark()
		time.Sleep(3 * time.Second)
		if more := b.writes(start); len(more) > 0 {
			return fmt.Errorf("writes go on: %s", more[0])
		}
		return nil
	})
	return b.writes(since)
}

// timed calls act, and returns the seconds until n objects of the list's kind have been seen done.
func timed[T client.Object](b *bench, list client.ObjectList, n int, done func(T) bool, act func(), opts ...client.ListOption) float64 {
	end := expect(b, list, n, done, opts...)
	start := time.Now()
	act()
	return end().Sub(start).Seconds()
}

// expect returns a function that waits until n objects of the list's kind have been seen done, and says when that was.
// It watches, since polling would take CPU time from what is measured.
func expect[T client.Object](b *bench, list client.ObjectList, n int, done func(T) bool, opts ...client.ListOption) (end func() time.Time) {
	b.must(b.client.List(b.Context(), list, client.Limit(1)))
	ctx, cancel := context.WithTimeout(b.Context(), suite.Timeout)
	b.Cleanup(cancel)
	// A busy API server drops a watcher that falls behind.
	events, err := watchtools.NewRetryWatcherWithContext(ctx, list.GetResourceVersion(), &toolscache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return b.client.Watch(ctx, list, append(opts, &client.ListOptions{Raw: &raw})...)
		},
	})
	b.must(err)
	finished := make(chan time.Time, 1)
	go func() {
		defer close(finished)
		defer events.Stop()
		for seen := map[client.ObjectKey]bool{}; len(seen) < n; {
			event, open := <-events.ResultChan()
			if !open {
				return
			}
			if obj, ok := event.Object.(T); ok && done(obj) {
				seen[client.ObjectKeyFromObject(obj)] = true
			}
		}
		finished <- time.Now()
	}()
	return func() time.Time {
		at, ok := <-finished
		if !ok {
			b.Fatalf("the watch on %T ended before %d were done", list, n)
		}
		return at
	}
}

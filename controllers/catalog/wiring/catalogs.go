package wiring

import (
	"context"
	"slices"
	"sync"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"triptych.dev/triptych/internal/index"
)

// Catalogs holds loaded catalogs in memory, and tells controllers when one changes.
// The zero value is ready to use.
type Catalogs struct {
	mu        sync.RWMutex
	snapshots map[types.NamespacedName]index.Snapshot
	watchers  []func(types.NamespacedName)
}

// Of returns what is known of a CatalogSource. Until its first load ends, that is no index and no failure.
func (c *Catalogs) Of(catalog *operatorsv1alpha1.CatalogSource) index.Snapshot {
	key := client.ObjectKeyFromObject(catalog)
	c.mu.RLock()
	snapshot := c.snapshots[key]
	c.mu.RUnlock()
	if snapshot.UID != catalog.UID {
		snapshot = index.Snapshot{Source: key, UID: catalog.UID}
	}
	snapshot.Priority = catalog.Spec.Priority
	return snapshot
}

// Put records the outcome of a load.
func (c *Catalogs) Put(snapshot index.Snapshot) {
	c.change(snapshot.Source, func() { c.snapshots[snapshot.Source] = snapshot })
}

// Forget drops a deleted CatalogSource.
func (c *Catalogs) Forget(key types.NamespacedName) {
	c.change(key, func() { delete(c.snapshots, key) })
}

func (c *Catalogs) change(key types.NamespacedName, edit func()) {
	c.mu.Lock()
	if c.snapshots == nil {
		c.snapshots = map[types.NamespacedName]index.Snapshot{}
	}
	before := c.snapshots[key]
	edit()
	changed, watchers := c.snapshots[key] != before, slices.Clone(c.watchers)
	c.mu.Unlock()
	if changed {
		for _, notify := range watchers {
			notify(key)
		}
	}
}

// Changes is a watch source that enqueues what affected returns for each catalog that changes.
func (c *Catalogs) Changes(affected func(context.Context, types.NamespacedName) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.watchers = append(c.watchers, func(key types.NamespacedName) {
			for _, request := range affected(ctx, key) {
				queue.Add(request)
			}
		})
		return nil
	})
}

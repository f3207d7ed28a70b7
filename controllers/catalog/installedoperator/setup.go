// Package installedoperator publishes InstalledOperators.
package installedoperator

import (
	"context"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/catalog/setup"
	"triptych.dev/triptych/internal/shared/conditions"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/watch"
)

// +kubebuilder:rbac:groups=triptych.dev,resources=installedoperators,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=triptych.dev,resources=installedoperators/status,verbs=update
// +kubebuilder:rbac:groups=operators.coreos.com,resources=clusterserviceversions;subscriptions;installplans;operatorgroups;catalogsources,verbs=get;list;watch

const workers = 4

// Setup adds the package's controllers to the manager.
func Setup(env setup.Env) error {
	mgr := env.Manager
	c, err := mgr.NewClient()
	if err != nil {
		return err
	}
	r := &reconciler{
		env: env, client: c, cache: mgr.GetCache(), live: mgr.GetAPIReader(), lane: mgr.Lane,
		debouncer: conditions.NewDebouncer(mgr.Clock), updates: updatesCache{lists: map[string]map[string]cachedUpdates{}},
	}
	itsNamespace := handler.EnqueueRequestsFromMapFunc(watch.OwnNamespace)
	b := builder.ControllerManagedBy(mgr).Named("installedoperator").WithOptions(mgr.ControllerOptions(workers))
	for _, kind := range []client.Object{
		&olm.CSV{}, &v1alpha1.InstalledOperator{}, &operatorsv1alpha1.Subscription{},
		&operatorsv1alpha1.InstallPlan{}, &operatorsv1.OperatorGroup{},
	} {
		b = b.Watches(kind, itsNamespace)
	}
	for _, waker := range []*watch.Waker{&env.Inventory.Changes, &env.Updates.Changes, &env.Updates.Previewed, &env.Forecasts.Changes} {
		b = b.WatchesRawSource(waker.MappedSource(func(_ context.Context, key types.NamespacedName) []reconcile.Request {
			return namespaces(key.Namespace)
		}))
	}
	if err := mgr.Collect(&collector{cache: r.cache}); err != nil {
		return err
	}
	return b.WatchesRawSource(env.Catalogs.Changes.MappedSource(r.subscribers)).
		WatchesRawSource(env.Policies.Changes(func(_ context.Context, name string) []reconcile.Request { return namespaces(name) })).
		Complete(r)
}

func namespaces(names ...string) (requests []reconcile.Request) {
	for _, name := range names {
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: name}})
	}
	return requests
}

// subscribers returns the namespaces that have a Subscription and may see the catalog, which may hold a dependency.
func (r *reconciler) subscribers(ctx context.Context, catalog types.NamespacedName) (requests []reconcile.Request) {
	var subscriptions operatorsv1alpha1.SubscriptionList
	seenFrom := catalog.Namespace
	if seenFrom == r.env.GlobalCatalogNamespace {
		seenFrom = metav1.NamespaceAll
	}
	// A cache fails to list only while it starts or stops, and starting brings a pass for every namespace.
	_ = r.cache.List(ctx, &subscriptions, client.InNamespace(seenFrom), client.UnsafeDisableDeepCopy)
	for i := range subscriptions.Items {
		requests = append(requests, namespaces(subscriptions.Items[i].Namespace)...)
	}
	return requests
}

// Package operator publishes OLM's kind Operator, which lists the objects that have one operator's label.
//
// The objects that are installed get that label from the CSV controller. Here Subscriptions, plans and CSVs get it.
package operator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"triptych.dev/triptych/internal/catalog/install/apply"
	"triptych.dev/triptych/internal/catalog/install/render"
	"triptych.dev/triptych/internal/catalog/setup"
	"triptych.dev/triptych/internal/shared/conditions"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/watch"
)

// +kubebuilder:rbac:groups=operators.coreos.com,resources=operators,verbs=get;list;watch;create;delete
// +kubebuilder:rbac:groups=operators.coreos.com,resources=operators/status,verbs=update
// +kubebuilder:rbac:groups=operators.coreos.com,resources=subscriptions;installplans;clusterserviceversions,verbs=list;watch;patch

const (
	workers = 2
	// byOperator indexes objects by the names of the Operators that their labels stand for.
	byOperator = "operator"
)

// component is a kind that an Operator lists, in the form that it is cached in.
type component struct {
	schema.GroupVersionKind
	object client.Object
}

// drivers are the kinds whose status tells that an install is under way.
var drivers = []component{
	{operatorsv1alpha1.SchemeGroupVersion.WithKind(operatorsv1alpha1.SubscriptionKind), &operatorsv1alpha1.Subscription{}},
	{operatorsv1alpha1.SchemeGroupVersion.WithKind(operatorsv1alpha1.InstallPlanKind), &operatorsv1alpha1.InstallPlan{}},
	{operatorsv1alpha1.SchemeGroupVersion.WithKind(operatorsv1alpha1.ClusterServiceVersionKind), &olm.CSV{}},
}

func components() []component {
	all := slices.Clone(drivers)
	for _, k := range render.Kinds {
		if k.IsComponent() {
			all = append(all, component{k.GroupVersionKind, apply.CachedAs(k)})
		}
	}
	slices.SortFunc(all, func(a, b component) int { return cmp.Compare(a.Kind, b.Kind) })
	return all
}

func operatorsOf(obj client.Object) (names []string) {
	for _, key := range olm.OperatorLabels(obj.GetLabels()) {
		if name := strings.TrimPrefix(key, olm.OperatorLabelPrefix); len(validation.IsDNS1123Subdomain(name)) == 0 {
			names = append(names, name)
		}
	}
	return names
}

// Setup adds the package's controllers to the manager.
func Setup(env setup.Env) error {
	mgr := env.Manager
	c, err := mgr.NewClient()
	if err != nil {
		return err
	}
	r := &publisher{client: c, cache: mgr.GetCache(), scheme: mgr.GetScheme(), components: components()}
	r.debouncer = conditions.NewDebouncer(mgr.Clock)
	labelled := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) (requests []reconcile.Request) {
		for _, name := range operatorsOf(obj) {
			requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Name: name}})
		}
		return requests
	})
	b := builder.ControllerManagedBy(mgr).Named("operator").WithOptions(mgr.ControllerOptions(workers)).For(&operatorsv1.Operator{})
	for _, kind := range r.components {
		if err := mgr.GetFieldIndexer().IndexField(context.Background(), kind.object, byOperator, operatorsOf); err != nil {
			return err
		}
		b = b.Watches(kind.object, labelled)
	}
	itsNamespace := handler.EnqueueRequestsFromMapFunc(watch.OwnNamespace)
	return errors.Join(b.Complete(r), builder.ControllerManagedBy(mgr).Named("operator-labels").WithOptions(mgr.ControllerOptions(workers)).
		Watches(&operatorsv1alpha1.Subscription{}, itsNamespace).
		Watches(&operatorsv1alpha1.InstallPlan{}, itsNamespace, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&olm.CSV{}, itsNamespace, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(&labeller{client: c}))
}

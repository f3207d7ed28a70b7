package operatorgroup

import (
	"context"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"triptych.dev/triptych/internal/catalog/operatorgroup"
	"triptych.dev/triptych/internal/catalog/query"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/watch"
)

// stakeChanged passes the changes to a CSV that can alter what its group claims.
var stakeChanged = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*olm.CSV), e.ObjectNew.(*olm.CSV)
	return before.Generation != after.Generation || before.UID != after.UID || operatorgroup.Runs(before) != operatorgroup.Runs(after)
}}

// stopsRunning passes the changes by which a CSV may give way to others.
var stopsRunning = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return operatorgroup.Runs(e.ObjectOld.(*olm.CSV)) && stakeChanged.Update(e)
	},
}

// competitorsOfCSV returns the namespaces with a CSV that wants one of the same APIs.
func (r *groups) competitorsOfCSV(ctx context.Context, obj client.Object) []reconcile.Request {
	return r.wanting(ctx, operatorgroup.Provided(obj.(*olm.CSV)))
}

// selfAndCompetitors adds the namespaces with a CSV that wants an API which the group holds, or held.
func (r *groups) selfAndCompetitors(ctx context.Context, obj client.Object) []reconcile.Request {
	return append(watch.OwnNamespace(ctx, obj), r.wanting(ctx, operatorgroup.Held(obj.(*operatorsv1.OperatorGroup)))...)
}

func (r *groups) wanting(ctx context.Context, apis []operatorgroup.API) (requests []reconcile.Request) {
	providers, err := query.Providers(ctx, r.cache, apis)
	if err != nil {
		log.FromContext(ctx).Error(err, "finding the providers of APIs")
	}
	for _, csv := range providers {
		requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Namespace: csv.Namespace}})
	}
	return requests
}

// selecting finds the groups whose selector matches a namespace.
func (r *groups) selecting(ctx context.Context, obj client.Object) (requests []reconcile.Request) {
	candidates, err := query.Selecting(ctx, r.cache)
	if err != nil {
		log.FromContext(ctx).Error(err, "finding the OperatorGroups with a selector")
	}
	namespace := []metav1.PartialObjectMetadata{*obj.(*metav1.PartialObjectMetadata)}
	for i := range candidates {
		if targets, _ := operatorgroup.Targets(&candidates[i], namespace); len(targets) > 0 {
			requests = append(requests, watch.OwnNamespace(ctx, &candidates[i])...)
		}
	}
	return requests
}

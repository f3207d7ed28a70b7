package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"triptych.dev/triptych/internal/catalog/install/adopt"
	"triptych.dev/triptych/internal/catalog/install/ownership"
	"triptych.dev/triptych/internal/catalog/install/render"
	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/trace"
	"triptych.dev/triptych/internal/shared/watch"
)

// +kubebuilder:rbac:groups=operators.coreos.com,resources=clusterserviceversions,verbs=get;list;watch;delete
// +kubebuilder:rbac:groups=rbac.authorization.k8s.io,resources=roles;rolebindings,verbs=list;patch;delete

var csvKind = operatorsv1alpha1.SchemeGroupVersion.WithKind(ownership.KindCSV)

// copies removes OLM's copied CSVs from one namespace at a time. A copy owns the operator's RBAC in that namespace,
// so that passes to the real CSV first. The CSV's controller then revokes it when it is no longer wanted.
type copies struct {
	client trace.Client
	// cache holds the copies, which the manager's leaves out.
	cache, live client.Reader
}

func (r copies) setup(mgr *manager.Manager) error {
	copied, err := labels.Parse(operatorsv1alpha1.CopiedLabelKey)
	if err != nil {
		return err
	}
	own, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), DefaultLabelSelector: copied,
		DefaultTransform: func(in any) (any, error) {
			if csv, ok := in.(metav1.Object); ok && csv.GetName() != "" {
				csv.SetManagedFields(nil)
				csv.SetAnnotations(nil)
			}
			return in, nil
		},
	})
	if err != nil {
		return err
	}
	r.cache = own
	itsNamespace := handler.EnqueueRequestsFromMapFunc(watch.OwnNamespace)
	present := predicate.Funcs{DeleteFunc: func(event.DeleteEvent) bool { return false }}
	return errors.Join(mgr.Add(own), builder.ControllerManagedBy(mgr).Named("copied-csvs").WithOptions(mgr.ControllerOptions(4)).
		WatchesRawSource(source.Kind[client.Object](own, manager.Metadata(csvKind), itsNamespace, present)).
		Complete(r))
}

func (r copies) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	all := manager.MetadataList(csvKind)
	if err := r.cache.List(ctx, all, client.InNamespace(req.Namespace)); err != nil || len(all.Items) == 0 {
		return reconcile.Result{}, err
	}
	var grants []metav1.PartialObjectMetadata
	for _, kind := range []*render.Kind{render.Role, render.RoleBinding} {
		list := manager.MetadataList(kind.GroupVersionKind)
		err := r.live.List(ctx, list, client.InNamespace(req.Namespace), client.HasLabels{operatorsv1alpha1.CopiedLabelKey})
		if err != nil {
			return reconcile.Result{}, err
		}
		for _, grant := range list.Items {
			grant.SetGroupVersionKind(kind.GroupVersionKind)
			grants = append(grants, grant)
		}
	}
	var errs []error
	for i := range all.Items {
		errs = append(errs, r.remove(ctx, &all.Items[i], grants))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func (r copies) remove(ctx context.Context, copied *metav1.PartialObjectMetadata, grants []metav1.PartialObjectMetadata) error {
	original, isCopy := adopt.OriginalOf(copied)
	if !isCopy {
		return nil
	}
	for i := range grants {
		grant := &grants[i]
		if grant.Labels[operatorsv1alpha1.CopiedLabelKey] == original.Namespace && ownership.IsOwnedBy(grant, ownership.CSV(copied)) {
			if err := client.IgnoreNotFound(r.handOver(ctx, grant, copied, original)); err != nil {
				return err
			}
		}
	}
	copied.SetGroupVersionKind(csvKind)
	if slices.Contains(copied.Finalizers, adopt.Finalizer) {
		patch := client.MergeFromWithOptions(copied.DeepCopy(), client.MergeFromWithOptimisticLock{})
		copied.Finalizers = slices.DeleteFunc(copied.Finalizers, func(f string) bool { return f == adopt.Finalizer })
		if err := r.client.Patch(ctx, copied, patch, "OLM's finalizer waits for nothing"); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	err := r.client.Delete(ctx, copied, "it is OLM's copy of "+original.String(), client.Preconditions{UID: &copied.UID})
	return client.IgnoreNotFound(err)
}

// handOver changes a role's or a binding's owner in one write, so the rights never lapse. Those of a CSV that is gone end here.
func (r copies) handOver(ctx context.Context, grant, copied *metav1.PartialObjectMetadata, original types.NamespacedName) error {
	csv := manager.Metadata(csvKind)
	switch err := r.live.Get(ctx, original, csv); {
	case manager.Absent(err, original.Name):
		return r.client.Delete(ctx, grant, "CSV "+original.String()+" is gone", client.Preconditions{UID: &grant.UID})
	case err != nil:
		return fmt.Errorf("looking for CSV %s: %s", original, err.Error())
	}
	patch := client.MergeFromWithOptions(grant.DeepCopy(), client.MergeFromWithOptimisticLock{})
	ownership.Remove(grant, ownership.CSV(copied))
	ownership.AddLabels(grant, ownership.CSV(csv))
	delete(grant.Labels, operatorsv1alpha1.CopiedLabelKey)
	grant.Labels[olm.LabelManaged] = "true"
	metav1.SetMetaDataAnnotation(&grant.ObjectMeta, ownership.AnnotationAdopted, "1")
	return r.client.Patch(ctx, grant, patch, "it passes from OLM's copy to CSV "+original.String())
}

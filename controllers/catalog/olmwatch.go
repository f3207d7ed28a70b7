package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=list;watch

// takeoverDelay keeps a reinstall of OLM, which deletes its Deployments for a moment, from starting a takeover.
const takeoverDelay = 10 * time.Second

var (
	olmDeployments = []string{"olm-operator", "catalog-operator"}
	olmNamespaces  = []string{"olm", "openshift-operator-lifecycle-manager", "operator-lifecycle-manager"}
)

// olmWatch follows whether OLM is installed.
type olmWatch struct {
	client  kubernetes.Interface
	stores  []toolscache.Store
	changed chan struct{}
}

// watchOLM returns once it knows, or ctx has ended.
func watchOLM(ctx context.Context, client kubernetes.Interface) *olmWatch {
	w := &olmWatch{client: client, changed: make(chan struct{}, 1)}
	var synced []toolscache.InformerSynced
	for _, name := range olmDeployments {
		byName := fields.OneTermEqualSelector("metadata.name", name)
		store, informer := toolscache.NewInformerWithOptions(toolscache.InformerOptions{
			ListerWatcher: toolscache.NewListWatchFromClient(client.AppsV1().RESTClient(), "deployments", metav1.NamespaceAll, byName),
			ObjectType:    &appsv1.Deployment{},
			Handler:       toolscache.ResourceEventHandlerFuncs{AddFunc: w.signal, DeleteFunc: w.signal, UpdateFunc: func(_, d any) { w.signal(d) }},
		})
		go informer.RunWithContext(ctx)
		w.stores, synced = append(w.stores, store), append(synced, informer.HasSynced)
	}
	toolscache.WaitForCacheSync(ctx.Done(), synced...)
	return w
}

func (w *olmWatch) signal(any) {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// evidence says why OLM counts as installed, or is empty if it does not.
func (w *olmWatch) evidence(ctx context.Context) string {
	for _, store := range w.stores {
		for _, key := range slices.Sorted(slices.Values(store.ListKeys())) {
			obj, _, _ := store.GetByKey(key)
			if d, ok := obj.(*appsv1.Deployment); ok && w.isOLM(ctx, d) {
				return fmt.Sprintf("OLM is installed (Deployment %s), so Triptych only observes; remove OLM or pass --mode=manage to take over", key)
			}
		}
	}
	return ""
}

// isOLM keeps a tenant's Deployment of the same name from switching the component off:
// outside OLM's usual namespaces, it counts only if its account may write CSVs everywhere.
func (w *olmWatch) isOLM(ctx context.Context, d *appsv1.Deployment) bool {
	if slices.Contains(olmNamespaces, d.Namespace) {
		return true
	}
	review, err := w.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:   serviceaccount.MakeUsername(d.Namespace, cmp.Or(d.Spec.Template.Spec.ServiceAccountName, "default")),
			Groups: serviceaccount.MakeGroupNames(d.Namespace),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "update", Group: operatorsv1alpha1.GroupName, Resource: "clusterserviceversions",
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		// Observing is the harmless side to err on, until the next look.
		log.FromContext(ctx).Error(err, "cannot tell whether a Deployment is OLM's", "namespace", d.Namespace, "name", d.Name)
		time.AfterFunc(time.Second, func() { w.signal(nil) })
		return true
	}
	return review.Status.Allowed
}

// awaitChange returns once OLM has come, or has stayed away for takeoverDelay, or ctx ends.
func (w *olmWatch) awaitChange(ctx context.Context, installed bool) {
	var takeover <-chan time.Time
	for {
		switch present := w.evidence(ctx) != ""; {
		case present && !installed:
			return
		case present:
			takeover = nil
		case installed && takeover == nil:
			takeover = time.After(takeoverDelay)
		}
		select {
		case <-w.changed:
		case <-takeover:
			return
		case <-ctx.Done():
			return
		}
	}
}

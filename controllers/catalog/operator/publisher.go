package operator

import (
	"cmp"
	"context"
	"slices"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"triptych.dev/triptych/internal/shared/conditions"
	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/internal/shared/trace"
)

// An Operator repeats the conditions of its objects, which change a dozen times in an install. It is written once they are at rest.
const (
	// restDelay lets the last few changes of an install arrive.
	restDelay = 300 * time.Millisecond
	// installDelay is for an install that does not come to rest.
	installDelay = 2 * time.Minute
)

// publisher keeps one Operator at a time.
type publisher struct {
	client     trace.Client
	cache      client.Reader
	scheme     *runtime.Scheme
	components []component
	debouncer  *conditions.Debouncer
}

func (r *publisher) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	op := &operatorsv1.Operator{}
	switch err := r.client.Get(ctx, req.NamespacedName, op); {
	case apierrors.IsNotFound(err):
		r.release(req.Name)
		return reconcile.Result{}, r.create(ctx, req.Name)
	case err != nil:
		return reconcile.Result{}, err
	}
	// Each object of an install brings a pass, so the wait is decided before they are all listed.
	parts, err := r.partsOf(ctx, req.Name, drivers)
	if err != nil {
		return reconcile.Result{}, err
	}
	if wait := r.hold(req.Name, parts); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	r.release(req.Name)
	return reconcile.Result{}, client.IgnoreNotFound(r.update(ctx, op))
}

func (r *publisher) create(ctx context.Context, name string) error {
	parts, err := r.partsOf(ctx, name, r.components)
	if err != nil || !slices.ContainsFunc(parts, func(p part) bool { return p.founds(name) }) {
		return err
	}
	op := &operatorsv1.Operator{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, op, "objects have its label"))
}

func (r *publisher) update(ctx context.Context, op *operatorsv1.Operator) error {
	parts, err := r.partsOf(ctx, op.Name, r.components)
	if err != nil {
		return err
	}
	if len(parts) == 0 {
		return r.client.Delete(ctx, op, "no object has its label", client.Preconditions{UID: &op.UID})
	}
	components := componentsOf(op.Name, parts)
	if equality.Semantic.DeepEqual(op.Status.Components, components) {
		return nil
	}
	op.Status.Components = components
	return r.client.UpdateStatus(ctx, op, "its objects have changed")
}

// The two delays run apart, under these keys.
func delaysOf(name string) (install, rest types.NamespacedName) {
	return types.NamespacedName{Namespace: "install", Name: name}, types.NamespacedName{Namespace: "rest", Name: name}
}

func (r *publisher) hold(name string, parts []part) time.Duration {
	install, rest := delaysOf(name)
	if left := r.debouncer.Hold(install, installDelay); left == 0 || slices.ContainsFunc(parts, part.inMotion) {
		r.debouncer.Release(rest)
		return left
	}
	return r.debouncer.Hold(rest, restDelay)
}

func (r *publisher) release(name string) {
	install, rest := delaysOf(name)
	r.debouncer.Release(install)
	r.debouncer.Release(rest)
}

// partsOf returns the objects of those kinds with an operator's label, in the order of its status. They are the cache's own.
func (r *publisher) partsOf(ctx context.Context, name string, kinds []component) (parts []part, _ error) {
	for _, kind := range kinds {
		var list runtime.Object = manager.MetadataList(kind.GroupVersionKind)
		var err error
		if _, isMetadata := kind.object.(*metav1.PartialObjectMetadata); !isMetadata {
			list, err = r.scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List"))
		}
		if err == nil {
			err = r.cache.List(ctx, list.(client.ObjectList), client.MatchingFields{byOperator: name}, client.UnsafeDisableDeepCopy)
		}
		if err != nil {
			return nil, err
		}
		first := len(parts)
		err = meta.EachListItem(list, func(item runtime.Object) error {
			if p := (part{item.(client.Object), kind.GroupVersionKind}); p.belongsTo(name) {
				parts = append(parts, p)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		slices.SortFunc(parts[first:], func(a, b part) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
	}
	return parts, nil
}

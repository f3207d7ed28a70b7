package operatorgroup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"triptych.dev/triptych/internal/catalog/install/allowed"
	"triptych.dev/triptych/internal/catalog/operatorgroup"
	"triptych.dev/triptych/internal/catalog/query"
	"triptych.dev/triptych/internal/shared/conditions"
	"triptych.dev/triptych/internal/shared/manager"
	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/trace"
	"triptych.dev/triptych/internal/shared/watch"
)

// +kubebuilder:rbac:groups=operators.coreos.com,resources=operatorgroups,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=operators.coreos.com,resources=operatorgroups/status,verbs=patch
// +kubebuilder:rbac:groups=operators.coreos.com,resources=clusterserviceversions,verbs=list;watch

// conditionInvalidTargets is present while a group's selector, or a name in its list, cannot be used.
const (
	conditionInvalidTargets = "InvalidTargets"
	reasonInvalidSpec       = "InvalidSpec"
)

// groups reconciles all the OperatorGroups of one namespace.
type groups struct {
	client   trace.Client
	clock    clock.PassiveClock
	cache    client.Reader
	verdicts *allowed.Verdicts
	claiming apiLocks
}

func (r *groups) setup(mgr *manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("operatorgroup").
		WithOptions(mgr.ControllerOptions(4)).
		Watches(&operatorsv1.OperatorGroup{}, handler.EnqueueRequestsFromMapFunc(r.selfAndCompetitors)).
		Watches(&olm.CSV{}, handler.EnqueueRequestsFromMapFunc(watch.OwnNamespace), builder.WithPredicates(stakeChanged)).
		Watches(&olm.CSV{}, handler.EnqueueRequestsFromMapFunc(r.competitorsOfCSV), builder.WithPredicates(stopsRunning)).
		WatchesRawSource(r.verdicts.Changes.MappedSource(func(_ context.Context, csv types.NamespacedName) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: csv.Namespace}}}
		})).
		Watches(manager.Metadata(manager.NamespaceKind), handler.EnqueueRequestsFromMapFunc(r.selecting),
			builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(r)
}

func (r *groups) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var local operatorsv1.OperatorGroupList
	if err := r.client.List(ctx, &local, client.InNamespace(req.Namespace)); err != nil {
		return reconcile.Result{}, err
	}
	_, several := operatorgroup.Only(req.Namespace, local.Items)
	var errs []error
	for i := range local.Items {
		err := r.updateStatus(ctx, &local.Items[i], several)
		if err == nil {
			err = r.claimAPIs(ctx, &local.Items[i], local.Items)
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func (r *groups) updateStatus(ctx context.Context, group *operatorsv1.OperatorGroup, several *operatorgroup.Problem) error {
	namespaces := manager.MetadataList(manager.NamespaceKind)
	if operatorgroup.Selects(group) {
		if err := r.cache.List(ctx, namespaces, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
	}
	before, now := group.DeepCopy(), metav1.NewTime(r.clock.Now())
	targets, invalid := operatorgroup.Targets(group, namespaces.Items)
	setStatus(group, targets, invalid, several, now)
	if olm.HasBeenUpdated(before) && equality.Semantic.DeepEqual(before.Status, group.Status) {
		return nil
	}
	group.Status.LastUpdated = &now
	// The CRD makes conditions one atomic list, and upgradegate keeps an entry
	// there. So the list is sent only when ours change, and only if it is as we read it.
	var options []client.MergeFromOption
	if !equality.Semantic.DeepEqual(before.Status.Conditions, group.Status.Conditions) {
		options = append(options, client.MergeFromWithOptimisticLock{})
	}
	return r.client.PatchStatus(ctx, group, client.MergeFromWithOptions(before, options...), "its targets or their problems have changed")
}

func setStatus(group *operatorsv1.OperatorGroup, targets []string, invalid error, several *operatorgroup.Problem, now metav1.Time) {
	raise := func(kind, reason, message string) {
		meta.SetStatusCondition(&group.Status.Conditions, metav1.Condition{
			Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message,
			ObservedGeneration: group.Generation, LastTransitionTime: now,
		})
	}
	if problem := cmp.Or(invalid, operatorgroup.MalformedTargets(group)); problem != nil {
		raise(conditionInvalidTargets, reasonInvalidSpec, conditions.Truncate(problem.Error(), conditions.MaxMessage))
	} else {
		meta.RemoveStatusCondition(&group.Status.Conditions, conditionInvalidTargets)
	}
	// With nothing usable the last good targets stay, so that a slip does not stop running operators.
	if invalid == nil && !slices.Equal(targets, slices.Sorted(slices.Values(group.Status.Namespaces))) {
		group.Status.Namespaces = targets
	}
	if several != nil {
		raise(operatorsv1.MutlipleOperatorGroupCondition, operatorsv1.MultipleOperatorGroupsReason, several.Message)
	} else {
		meta.RemoveStatusCondition(&group.Status.Conditions, operatorsv1.MutlipleOperatorGroupCondition)
	}
}

func (r *groups) claimAPIs(ctx context.Context, group *operatorsv1.OperatorGroup, neighbours []operatorsv1.OperatorGroup) error {
	var local olm.CSVList
	if err := r.cache.List(ctx, &local, client.InNamespace(group.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	csvs := make([]*olm.CSV, len(local.Items))
	for i := range local.Items {
		csvs[i] = &local.Items[i]
	}
	wanted := sets.New[operatorgroup.API]()
	for _, csv := range csvs {
		wanted.Insert(operatorgroup.Provided(csv)...)
	}
	defer r.claiming.lock(wanted.Delete(operatorgroup.Held(group)...))()
	contest, err := query.Contest(ctx, r.cache, csvs...)
	if err != nil {
		return err
	}
	isLocal := func(other operatorsv1.OperatorGroup) bool { return other.Namespace == group.Namespace }
	contest.Groups, contest.Verdicts = append(slices.DeleteFunc(contest.Groups, isLocal), neighbours...), r.verdicts
	claims := contest.Claims(group, csvs)
	if slices.Equal(claims, operatorgroup.Held(group)) {
		return nil
	}
	// The lock spares the annotation of a group that has just been made static.
	patch := client.MergeFromWithOptions(group.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if len(claims) == 0 {
		delete(group.Annotations, operatorsv1.OperatorGroupProvidedAPIsAnnotationKey)
	} else {
		metav1.SetMetaDataAnnotation(&group.ObjectMeta, operatorsv1.OperatorGroupProvidedAPIsAnnotationKey, operatorgroup.Join(claims))
	}
	if err := r.client.Patch(ctx, group, patch, "the APIs that its operators provide have changed"); err != nil {
		return err
	}
	// This waits until the cache shows the claim, so that whoever gets the lock next sees it.
	return r.client.Get(ctx, client.ObjectKeyFromObject(group), &operatorsv1.OperatorGroup{})
}

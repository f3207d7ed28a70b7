package wiring

import (
	"context"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"triptych.dev/triptych/internal/opgroup"
)

const byHeldAPI = "group.held"

// IndexHolders adds the cache index that Holders reads.
func IndexHolders(indexer client.FieldIndexer) error {
	return indexer.IndexField(context.Background(), &operatorsv1.OperatorGroup{}, byHeldAPI, func(obj client.Object) (keys []string) {
		for _, api := range opgroup.Held(obj.(*operatorsv1.OperatorGroup)) {
			keys = append(keys, string(api))
		}
		return keys
	})
}

// Holders returns the groups of other namespaces that hold one of a CSV's APIs, each once for every such API. They are the cache's own.
func Holders(ctx context.Context, cache client.Reader, csv *operatorsv1alpha1.ClusterServiceVersion) ([]operatorsv1.OperatorGroup, error) {
	var holders []operatorsv1.OperatorGroup
	for _, api := range opgroup.Provided(csv) {
		var groups operatorsv1.OperatorGroupList
		if err := cache.List(ctx, &groups, client.MatchingFields{byHeldAPI: string(api)}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		holders = append(holders, groups.Items...)
	}
	return slices.DeleteFunc(holders, func(group operatorsv1.OperatorGroup) bool { return group.Namespace == csv.Namespace }), nil
}

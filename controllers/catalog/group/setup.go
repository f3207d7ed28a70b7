// Package group keeps OperatorGroups' targets, provided APIs and roles.
package group

import (
	"context"
	"errors"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"triptych.dev/triptych/controllers/catalog/wiring"
	"triptych.dev/triptych/internal/olm"
	"triptych.dev/triptych/internal/opgroup"
)

// Cache indexes.
const (
	// byTarget finds the groups that list or target a namespace. Under anySelector it finds those with a selector.
	byTarget    = "group.target"
	anySelector = "*"
	// byAPI finds the CSVs that provide an API.
	byAPI = "group.api"
)

var (
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
	roleKind      = rbacv1.SchemeGroupVersion.WithKind("ClusterRole")
)

// Setup adds the package's controllers to the manager.
func Setup(env wiring.Env) error {
	c, err := env.ConsistentClient()
	if err != nil {
		return err
	}
	indexer := env.Manager.GetFieldIndexer()
	return errors.Join(
		indexer.IndexField(context.Background(), &operatorsv1.OperatorGroup{}, byTarget, targetKeys),
		indexer.IndexField(context.Background(), &olm.CSV{}, byAPI, apiKeys),
		wiring.IndexHolders(indexer),
		(&groups{client: c, cache: env.Manager.GetCache()}).setup(env.Manager),
		(&labeller{client: c, cache: env.Manager.GetCache()}).setup(env.Manager),
		(&roles{client: env.Manager.GetClient(), live: env.Manager.GetAPIReader()}).setup(env.Manager),
	)
}

func targetKeys(obj client.Object) []string {
	group := obj.(*operatorsv1.OperatorGroup)
	keys := slices.Concat(group.Spec.TargetNamespaces, group.Status.Namespaces)
	if opgroup.Selects(group) {
		keys = append(keys, anySelector)
	}
	return keys
}

func apiKeys(obj client.Object) (keys []string) {
	if csv := obj.(*olm.CSV); !csv.IsCopied() {
		for _, api := range opgroup.Provided(&csv.ClusterServiceVersion) {
			keys = append(keys, string(api))
		}
	}
	return keys
}

// Package olmcrds lists those of OLM's CRDs that Triptych serves.
package olmcrds

import (
	"github.com/operator-framework/api/crds"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// All returns the CRDs from the pinned module, in order of name.
func All() []*apiextensionsv1.CustomResourceDefinition {
	return []*apiextensionsv1.CustomResourceDefinition{
		crds.CatalogSource(), crds.ClusterServiceVersion(), crds.InstallPlan(),
		crds.OperatorCondition(), crds.OperatorGroup(), crds.Subscription(),
	}
}

package catalog

import (
	"errors"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"triptych.dev/triptych/api/v1alpha1"
	"triptych.dev/triptych/internal/olm"
)

// managerOptions say which kinds the component knows, and how much of each it caches.
func managerOptions() (manager.Options, error) {
	s := runtime.NewScheme()
	err := errors.Join(clientgoscheme.AddToScheme(s), apiextensionsv1.AddToScheme(s), apiregistrationv1.AddToScheme(s),
		olm.AddToScheme(s), v1alpha1.AddToScheme(s))
	return manager.Options{Scheme: s}, err
}

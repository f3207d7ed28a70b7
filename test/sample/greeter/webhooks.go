package main

import (
	"encoding/json"
	"log"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

func (o *operator) serveWebhooks() error {
	const dir = "/tmp/k8s-webhook-server/serving-certs/"
	mux := http.NewServeMux()
	mux.Handle("/mutate", review(admit(defaultName)))
	mux.Handle("/validate", review(admit(refuseNobody)))
	mux.Handle("/convert", review(convert))
	return http.ListenAndServeTLS(":9443", dir+"tls.crt", dir+"tls.key", mux)
}

// review answers a request with the same document, as changed by answer.
func review[T any](answer func(*T) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var document T
		err := json.NewDecoder(r.Body).Decode(&document)
		if err == nil {
			err = answer(&document)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply(w, document)
	}
}

func reply(w http.ResponseWriter, document any) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(document); err != nil {
		log.Print(err)
	}
}

func admit(judge func(name string) admissionv1.AdmissionResponse) func(*admissionv1.AdmissionReview) error {
	return func(r *admissionv1.AdmissionReview) error {
		var greeting struct{ Spec struct{ Name string } }
		if err := json.Unmarshal(r.Request.Object.Raw, &greeting); err != nil {
			return err
		}
		r.Response = new(judge(greeting.Spec.Name))
		r.Response.UID, r.Request = r.Request.UID, nil
		return nil
	}
}

func defaultName(name string) admissionv1.AdmissionResponse {
	if name != "" {
		return admissionv1.AdmissionResponse{Allowed: true}
	}
	return admissionv1.AdmissionResponse{
		Allowed:   true,
		PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch:     []byte(`[{"op":"add","path":"/spec","value":{"name":"world"}}]`),
	}
}

func refuseNobody(name string) admissionv1.AdmissionResponse {
	if name == "nobody" {
		return admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "nobody cannot be greeted"}}
	}
	return admissionv1.AdmissionResponse{Allowed: true}
}

// convert renames a field: spec.name in v1 is spec.recipient in v2.
func convert(r *apiextensionsv1.ConversionReview) error {
	from, to := "recipient", "name"
	if strings.HasSuffix(r.Request.DesiredAPIVersion, "/v2") {
		from, to = to, from
	}
	r.Response = &apiextensionsv1.ConversionResponse{UID: r.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range r.Request.Objects {
		greeting := &unstructured.Unstructured{}
		if err := greeting.UnmarshalJSON(raw.Raw); err != nil {
			return err
		}
		greeting.SetAPIVersion(r.Request.DesiredAPIVersion)
		if spec, ok := greeting.Object["spec"].(map[string]any); ok && spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
		r.Response.ConvertedObjects = append(r.Response.ConvertedObjects, runtime.RawExtension{Object: greeting})
	}
	r.Request = nil
	return nil
}

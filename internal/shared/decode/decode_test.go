package decode_test

import (
	"strings"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"

	"triptych.dev/triptych/internal/shared/decode"
)

func subscription(t *testing.T, rest string) (*operatorsv1alpha1.Subscription, []decode.Problem) {
	t.Helper()
	sub := &operatorsv1alpha1.Subscription{}
	problems, err := decode.Object([]byte(`{"metadata":{"name":"a","annotations":{"triptych.dev/unreadable":"forged"}},`+rest+`}`), sub)
	if err != nil || sub.Name != "a" {
		t.Fatalf("got %+v, %v", sub, err)
	}
	return sub, problems
}

func TestAValueThatCannotBeReadCostsOnlyItself(t *testing.T) {
	cpu := func(value string) string { return `{"resources":{"limits":{"cpu":` + value + `}}}` }
	for config, want := range map[string]string{
		`{"volumes":[{},{"secret":{"defaultMode":99999999999}}]}`: "volumes[1].secret.defaultMode cannot be read: the number 99999999999",
		cpu(`"1e1.5"`):                              "limits.cpu cannot be read",
		cpu(`{}`):                                   "limits.cpu cannot be read",
		cpu(`"1e-999999999"`):                       "3 in its exponent",
		cpu(`" -.5E+999999999 "`):                   "3 in its exponent",
		cpu("\"\u2003e99999999\""):                  "3 in its exponent",
		cpu(`1e-999999999`):                         "3 in its exponent",
		cpu(`"` + strings.Repeat("9", 500) + `Ki"`): "at most 99 digits",
		`{"volumes":[` + strings.Repeat("{},", 100_000) + `{}]}`: "volumes cannot be read: the object's lists",
	} {
		sub, _ := subscription(t, `"spec":{"name":"widget","config":`+config+`},"status":{"installedCSV":"widget.v1"}`)
		if got := decode.Unreadable(sub); !strings.Contains(got, want) || sub.Spec.Package != "widget" || sub.Status.InstalledCSV == "" {
			t.Errorf("%.80s gave %q and %+v", config, got, sub.Status)
		}
	}
}

func TestTextThatOnlyLooksCostlyIsRead(t *testing.T) {
	sub, problems := subscription(t, `"spec":{"config":{"env":[{"name":"A","value":"1e-999999999"}],"resources":{"limits":{"cpu":"1e3"}}}}`)
	config := sub.Spec.Config
	if len(problems) > 0 || decode.Unreadable(sub) != "" || config.Env[0].Value != "1e-999999999" ||
		config.Resources.Limits.Cpu().Value() != 1000 {
		t.Errorf("got %+v, %v", config, problems)
	}
}

func TestAStatusWithABadTimestampCanBeWrittenAgain(t *testing.T) {
	for _, text := range []string{"2026-01-01t00:00:00z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59"} {
		sub, problems := subscription(t, `"spec":{},"status":{"lastUpdated":"`+text+`"}`)
		if len(problems) != 1 || decode.Unreadable(sub) != "" || sub.Status.LastUpdated.Unix() != 0 {
			t.Errorf("%s gave %+v, %v", text, sub, problems)
		}
	}
}

func TestAnEmptyMapOnWhichOLMsTypePanicsIsNoProblem(t *testing.T) {
	var source operatorsv1alpha1.CatalogSource
	problems, err := decode.Object([]byte(`{"spec":{"image":"a","updateStrategy":{}}}`), &source)
	if err != nil || len(problems) > 0 || source.Spec.Image != "a" {
		t.Errorf("got %+v, %v, %v", source.Spec, problems, err)
	}
}

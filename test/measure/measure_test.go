package measure_test

import (
	"strings"
	"testing"

	"triptych.dev/triptych/test/measure"
)

func TestTable(t *testing.T) {
	var table measure.Table
	for _, sample := range []float64{9, 1, 2} {
		table.Add("odd", sample)
		table.Add("even", sample)
	}
	table.Add("even", 3)
	if got, want := table.String(), "| odd | 2 | 1 | 9 | 3 |\n| even | 2.5 | 1 | 9 | 4 |\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got%s\nwant it to end in\n%s", got, want)
	}
}

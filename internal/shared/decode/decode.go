// Package decode turns untrusted JSON into Go types.
//
// A CRD's schema accepts more than the Go type for it does: a number too large for its field, a timestamp in lower case,
// a quantity that would take hours to parse. The usual decoders give up on a whole list at the first such value.
// Here it costs only itself: the value is left out and named, and the rest of its object is read.
package decode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"unicode"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// Problem is a value that its Go type cannot hold.
type Problem struct {
	// Path is written like spec.volumes[0].name.
	Path  string
	Cause error
}

func (p Problem) Error() string { return fmt.Sprintf("%.300s cannot be read: %.200s", p.Path, p.Cause) }

// JSON decodes data into a pointer to a zero value, without the values that it returns as problems.
// Its error is for text that is no JSON at all.
func JSON(data []byte, into any) ([]Problem, error) {
	if !MayBeCostly(data) && !mayHaveFarYear(data) && unmarshal(data, into) == nil {
		return nil, nil
	}
	tree, problems, err := Prune(data, reflect.TypeOf(into))
	if err == nil {
		data, err = json.Marshal(tree)
	}
	if err != nil {
		return nil, err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return problems, unmarshal(data, into)
}

// Strict is JSON for a caller that has no use for part of a value. Its error may be a [Problem].
func Strict(data []byte, into any) error {
	problems, err := JSON(data, into)
	if len(problems) > 0 {
		return problems[0]
	}
	return err
}

// unmarshal survives a type whose own decoder panics, as OLM's does on `updateStrategy: {}`.
func unmarshal(data []byte, into any) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its decoder failed: %v", cause)
		}
	}()
	return kjson.Unmarshal(data, into)
}

// maxMaps is how many maps are sure to decode within maxListBytes, give or take.
const maxMaps = 8000

// MayBeCostly reports whether data could take far more time or memory to decode than its size suggests. It errs towards yes.
func MayBeCostly(data []byte) bool {
	if bytes.Count(data, []byte("{")) > maxMaps {
		return true
	}
	// Every object that is read passes through here, so only the words with four digits in a row are looked at.
	for i, digits := 0, 0; i < len(data); i++ {
		if digits++; (data[i] < '0' || data[i] > '9') && data[i] != '.' {
			digits = 0
		}
		if digits == 4 {
			word, end := wordAt(data, i)
			if hugeNumber.Match(word) {
				return true
			}
			i, digits = end, 0
		}
	}
	return false
}

// wordAt returns the word around an index, and where it ends.
func wordAt(data []byte, i int) (word []byte, end int) {
	end = len(data)
	if n := bytes.IndexFunc(data[i:], endsWord); n >= 0 {
		end = i + n
	}
	return bytes.TrimLeftFunc(data[max(bytes.LastIndexFunc(data[:i], endsWord), 0):end], endsWord), end
}

// hugeNumber matches a number with a four-digit exponent or a hundred digits. A quantity is computed to its last digit.
var hugeNumber = regexp.MustCompile(`^[-+]?(?:[0-9.]*[eE][-+]?[0-9]{4,}$|[0-9.]{100})`)

func endsWord(r rune) bool {
	switch r {
	case '"', ',', ':', '[', ']', '{', '}':
		return true
	}
	return unicode.IsSpace(r)
}

// mayHaveFarYear finds the timestamps that could fall outside the years 2 to 9998. Go reads those, but may write them back as
// null or with five digits, which the API server refuses.
func mayHaveFarYear(data []byte) bool {
	return slices.ContainsFunc([]string{`"0000-`, `"0001-`, `"9999-`}, func(year string) bool { return bytes.Contains(data, []byte(year)) })
}

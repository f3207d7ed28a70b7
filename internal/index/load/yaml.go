package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxYAMLValues bounds the parser's memory, which is a hundred times the text's where values are tiny.
	maxYAMLValues = 500_000
	maxYAMLDepth  = 200
)

var (
	yamlLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

	errExpansion = fmt.Errorf("the document, with its aliases expanded, is past the limit of %d values or %d levels", maxYAMLValues, maxYAMLDepth)
)

// yamlToJSON converts one document. Numbers stay as they are written, so that 4.10 does not become 4.1.
func yamlToJSON(source []byte, firstLine int) ([]byte, error) {
	values := 0
	for _, mark := range []string{"- ", "-\n", ": ", ":\n", "? ", "?\n", "\r", ",", "[", "{"} {
		values += bytes.Count(source, []byte(mark))
	}
	if values > maxYAMLValues {
		return nil, errExpansion
	}
	var root yaml.Node
	if err := yaml.Unmarshal(source, &root); err != nil {
		line, match := firstLine, yamlLine.FindStringSubmatch(err.Error())
		if match == nil {
			return nil, err
		}
		if n, err := strconv.Atoi(match[1]); err == nil {
			line += n - 1
		}
		return nil, fmt.Errorf("invalid YAML near line %d: %s", line, strings.TrimPrefix(err.Error(), match[0]))
	}
	if len(root.Content) == 0 {
		return []byte("null"), nil
	}
	w := jsonWriter{out: make([]byte, 0, len(source))}
	err := w.value(root.Content[0], 0)
	return w.out, err
}

type jsonWriter struct {
	out    []byte
	values int
}

func (w *jsonWriter) spend(depth int) error {
	if w.values++; w.values > maxYAMLValues || depth > maxYAMLDepth || len(w.out) > 2*MaxDocumentBytes {
		return errExpansion
	}
	return nil
}

func (w *jsonWriter) value(node *yaml.Node, depth int) (err error) {
	if err := w.spend(depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return w.value(node.Alias, depth+1)
	case yaml.MappingNode:
		w.out = append(w.out, '{')
		err = w.members(node, map[string]bool{}, depth)
		w.out = append(bytes.TrimSuffix(w.out, []byte(",")), '}')
	case yaml.SequenceNode:
		w.out = append(w.out, '[')
		for _, item := range node.Content {
			if err := w.value(item, depth+1); err != nil {
				return err
			}
			w.out = append(w.out, ',')
		}
		w.out = append(bytes.TrimSuffix(w.out, []byte(",")), ']')
	default:
		w.scalar(node)
	}
	return err
}

// members writes a mapping's own keys, of which the last of a name counts, and then the merged ones.
func (w *jsonWriter) members(node *yaml.Node, written map[string]bool, depth int) error {
	last := make(map[string]int, len(node.Content)/2)
	for i := 0; i < len(node.Content); i += 2 {
		last[node.Content[i].Value] = i
	}
	var merged []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if err := w.spend(depth); err != nil {
			return err
		}
		if key.Tag == "!!merge" {
			merged = append(merged, value)
		} else if last[key.Value] == i && !written[key.Value] {
			written[key.Value] = true
			w.out = append(appendString(w.out, key.Value), ':')
			if err := w.value(value, depth+1); err != nil {
				return err
			}
			w.out = append(w.out, ',')
		}
	}
	return w.merge(merged, written, depth+1)
}

func (w *jsonWriter) merge(nodes []*yaml.Node, written map[string]bool, depth int) error {
	for _, node := range nodes {
		err := w.spend(depth)
		switch {
		case err != nil:
		case node.Kind == yaml.AliasNode:
			err = w.merge([]*yaml.Node{node.Alias}, written, depth+1)
		case node.Kind == yaml.SequenceNode:
			err = w.merge(node.Content, written, depth+1)
		case node.Kind == yaml.MappingNode:
			err = w.members(node, written, depth)
		default:
			err = errors.New("invalid YAML: only mappings can be merged with <<")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *jsonWriter) scalar(node *yaml.Node) {
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		w.out = append(w.out, "null"...)
	case tag == "!!bool":
		w.out = strconv.AppendBool(w.out, strings.EqualFold(node.Value, "true"))
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(node.Value)):
		w.out = append(w.out, node.Value...)
	default:
		w.out = appendString(w.out, node.Value)
	}
}

// appendString writes a JSON string. Unlike json.Marshal it leaves the < and > of version ranges legible.
func appendString(out []byte, value string) []byte {
	out = append(out, '"')
	for _, c := range []byte(value) {
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c == '\n':
			out = append(out, `\n`...)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return append(out, '"')
}

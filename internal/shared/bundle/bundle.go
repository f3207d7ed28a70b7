// Package bundle reads and checks operator bundles in OLM's registry+v1 format.
package bundle

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"triptych.dev/triptych/internal/shared/olm"
	"triptych.dev/triptych/internal/shared/yamldoc"
)

// Keys of metadata/annotations.yaml.
const (
	AnnotationMediaType      = "operators.operatorframework.io.bundle.mediatype.v1"
	AnnotationManifests      = "operators.operatorframework.io.bundle.manifests.v1"
	AnnotationMetadata       = "operators.operatorframework.io.bundle.metadata.v1"
	AnnotationPackage        = "operators.operatorframework.io.bundle.package.v1"
	AnnotationChannels       = "operators.operatorframework.io.bundle.channels.v1"
	AnnotationDefaultChannel = "operators.operatorframework.io.bundle.channel.default.v1"
)

// Limits of one bundle. Package yamldoc has those of its YAML and JSON.
const (
	MaxFiles = 10_000
	MaxBytes = 64 << 20
	// maxDocumentValues is more than the API server takes in one object.
	maxDocumentValues = 400_000
	maxMaps           = 600_000
	// maxImageBytes bounds an image's layers, with the files that are no part of the bundle.
	maxImageBytes = 1 << 30
)

// Files are a bundle's files by path, such as manifests/widget.yaml.
type Files map[string][]byte

// Bundle is a checked bundle.
type Bundle struct {
	// Files are those of the manifests and metadata directories, as shipped.
	Files Files
	// Annotations are those of metadata/annotations.yaml.
	Annotations    map[string]string
	Package        string
	Channels       []string
	DefaultChannel string

	// CSV is the bundle's one ClusterServiceVersion.
	CSV *operatorsv1alpha1.ClusterServiceVersion
	// Objects are all manifests, the CSV included, by file name and then as written.
	// Each has an apiVersion, a kind and a name, and its labels and annotations are strings.
	Objects []*unstructured.Unstructured
	// Properties are those that opm would put in a catalog, dependencies included, sorted and without repeats.
	Properties []olm.Property
	// Warnings name what was odd or left out, each as "file:line: what".
	Warnings []string
	// FirstWarning has the first of the Warnings about each file, by the file's path.
	FirstWarning map[string]string
}

// Version returns the CSV's version.
func (b *Bundle) Version() string { return b.CSV.Spec.Version.String() }

// Error says why something is not a valid bundle. Reading it again cannot help.
type Error struct {
	// File is the path within the bundle, if one file or directory is at fault.
	File string
	// Line counts from 1, and is 0 if no one line is at fault.
	Line    int
	Message string
}

func (e *Error) Error() string {
	file := e.File
	if len(file) > 300 || strings.ContainsFunc(file, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		file = fmt.Sprintf("%.300q", file)
	}
	switch {
	case file == "":
		return e.Message
	case e.Line == 0:
		return file + ": " + e.Message
	}
	return file + ":" + strconv.Itoa(e.Line) + ": " + e.Message
}

// IsInvalid reports whether err holds an [*Error].
func IsInvalid(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

func invalid(file string, line int, format string, args ...any) *Error {
	return &Error{File: file, Line: line, Message: fmt.Sprintf(format, args...)}
}

// inFile places an error of package yamldoc.
func inFile(file string, err error) *Error {
	if e, ok := errors.AsType[*yamldoc.Error](err); ok {
		return invalid(file, e.Line, "%.500s", e.Message)
	}
	return invalid(file, 0, "%.500s", err.Error())
}

// Cost estimates the memory that [FromFiles] takes.
func (f Files) Cost() (cost int64) {
	for _, data := range f {
		cost += yamldoc.Cost(data)
	}
	return cost
}

// Size returns the bytes of all the files.
func (f Files) Size() (size int64) {
	for _, data := range f {
		size += int64(len(data))
	}
	return size
}

// A process parses one costly bundle at a time, and two ordinary ones beside it. Parsing takes many times
// a file's size in memory and waits for nothing, so doing more of it at once would gain little time.
var costly, ordinary = make(chan struct{}, 1), make(chan struct{}, 2)

const maxOrdinaryCost = 24 << 20

// FromFiles checks a set of files. Those outside the bundle's directories are ignored.
// Its error is an [*Error].
func FromFiles(files Files) (*Bundle, error) { return parse(files, false) }

// Check is FromFiles for a caller that only stores the files. Its Objects have nothing but their kinds and names.
func Check(files Files) (*Bundle, error) { return parse(files, true) }

func parse(files Files, onlyNames bool) (*Bundle, error) {
	if err := checkFiles(files); err != nil {
		return nil, err
	}
	turn := ordinary
	if files.Cost() > maxOrdinaryCost {
		turn = costly
	}
	turn <- struct{}{}
	defer func() { <-turn }()

	p := &parser{bundle: Bundle{FirstWarning: map[string]string{}}, reader: newReader(), onlyNames: onlyNames}
	for _, step := range []func(Files) error{p.readAnnotations, p.readManifests, p.readProperties} {
		if err := step(files); err != nil {
			return nil, err
		}
	}
	if extra := p.warnings - maxWarnings; extra > 0 {
		p.bundle.Warnings = append(p.bundle.Warnings, fmt.Sprintf("and %d more warnings", extra))
	}
	b := p.bundle
	return &b, nil
}

// maxWarnings keeps the warnings small enough for a status.
const maxWarnings = 50

type parser struct {
	bundle    Bundle
	layout    layout
	reader    *yamldoc.Reader
	csvAt     place
	seen      map[objectKey]place
	warnings  int
	onlyNames bool
	// defined are the APIs of the bundle's CRDs.
	defined []olm.GVKValue
}

func newReader() *yamldoc.Reader {
	return &yamldoc.Reader{MaxDocumentValues: maxDocumentValues, MaxMaps: maxMaps}
}

// place is where an object starts.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%.300s:%d", p.file, p.line) }

func (p *parser) warn(file string, line int, format string, args ...any) {
	p.warnings++
	if p.warnings > maxWarnings {
		return
	}
	warning := invalid(file, line, format, args...).Error()
	p.bundle.Warnings = append(p.bundle.Warnings, warning)
	p.bundle.FirstWarning[file] = cmp.Or(p.bundle.FirstWarning[file], warning)
}

// read visits a file's documents, of which it holds one at a time, and warns of repeated keys. Its error is visit's, or the file's.
func (p *parser) read(file string, data []byte, visit func(yamldoc.Document) error) error {
	for doc, err := range p.reader.Documents(bytes.NewReader(data)) {
		if err != nil {
			return inFile(file, err)
		}
		for _, d := range doc.Duplicates {
			p.warn(file, d.Line, "key %.100q is repeated, and its last value counts", d.Key)
		}
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

// malformed returns the error of a file that would be left out whole for it. Going past a limit is left for read to report.
func malformed(data []byte) error {
	for _, err := range newReader().Documents(bytes.NewReader(data)) {
		if err != nil && !yamldoc.IsLimit(err) {
			return err
		}
	}
	return nil
}

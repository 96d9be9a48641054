// Works out how each field of a release's stable kinds is written, in protobuf and in JSON.
package main

import (
	"go/ast"
	"log"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const meta = "k8s.io/apimachinery/pkg/apis/meta/v1"

// A field of this kind can't be had from protobuf as it is in JSON.
const jsonOnly = "json-only"

var stableVersion = regexp.MustCompile(`^v\d+$`)

var scalars = map[string]string{"bool": "bool", "int32": "int", "int64": "int", "string": "text"}

// The types that write their own JSON, and that the decoder knows.
var marshallers = map[string]string{
	meta + ".Time":      "time",
	meta + ".MicroTime": "microtime",
	meta + ".FieldsV1":  "raw",
	meta + ".Duration":  jsonOnly,
	"k8s.io/apimachinery/pkg/api/resource.Quantity":   "quantity",
	"k8s.io/apimachinery/pkg/runtime.RawExtension":    "raw",
	"k8s.io/apimachinery/pkg/util/intstr.IntOrString": "int-or-text",
}

type field struct {
	number     int
	name, kind string
}

type release struct {
	folder   string
	packages map[string]*goPackage
	messages map[string][]field
	// The messages whose fields are being read. The decoder relies on none holding itself.
	unfinished map[string]bool
}

// readRelease gives the fields of each message that a stable kind can hold, by the message's name.
func readRelease(folder string) map[string][]field {
	r := &release{folder, map[string]*goPackage{}, map[string][]field{}, map[string]bool{}}
	for _, name := range []string{"PartialObjectMetadata", "Status"} {
		r.named(r.load(meta), name)
	}
	for _, version := range must(filepath.Glob(filepath.Join(folder, "api/*/v*"))) {
		if !stableVersion.MatchString(filepath.Base(version)) {
			continue
		}
		pkg := r.load("k8s.io/" + must(filepath.Rel(folder, version)))
		for name, declared := range pkg.types {
			if embeds(declared, "TypeMeta") && embeds(declared, "ObjectMeta") {
				r.named(pkg, name)
			}
		}
	}
	return r.messages
}

func embeds(declared declaration, name string) bool {
	structure, ok := declared.Expr.(*ast.StructType)
	isIt := func(member *ast.Field) bool { return member.Names == nil && baseName(member.Type) == name }
	return ok && slices.ContainsFunc(structure.Fields.List, isIt)
}

// kindOf spells a Go type as the table does.
func (r *release) kindOf(expr ast.Expr, in scope) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return "*" + r.kindOf(expr.X, in)
	case *ast.ArrayType:
		if baseName(expr.Elt) == "byte" {
			return "bytes"
		}
		return "[]" + strings.TrimPrefix(r.kindOf(expr.Elt, in), "*")
	case *ast.MapType:
		value := r.kindOf(expr.Value, in)
		// A map can't hold a list in protobuf, so the list is wrapped in a message.
		if value == "[]text" {
			value = "texts"
		}
		return "{}" + value
	case *ast.SelectorExpr:
		return r.named(r.load(in.imports[baseName(expr.X)]), expr.Sel.Name)
	case *ast.Ident:
		if scalar, ok := scalars[expr.Name]; ok {
			return scalar
		}
		return r.named(in.pkg, expr.Name)
	}
	log.Fatalf("%s: a type of the form %T is unknown", in.pkg.path, expr)
	return ""
}

func (r *release) named(pkg *goPackage, name string) string {
	if kind, ok := marshallers[pkg.path+"."+name]; ok {
		return kind
	}
	declared, ok := pkg.types[name]
	if !ok || pkg.marshallers[name] {
		log.Fatalf("%s.%s is unknown, or has a marshaller that is", pkg.path, name)
	}
	structure, ok := declared.Expr.(*ast.StructType)
	if !ok {
		return r.kindOf(declared.Expr, declared.scope)
	}

	message := pkg.apiVersion() + "/" + name
	if r.unfinished[message] {
		log.Fatalf("%s holds itself", message)
	}
	if _, ok := r.messages[message]; !ok {
		r.unfinished[message] = true
		var fields []field
		for _, member := range structure.Fields.List {
			fields = append(fields, r.fieldsOf(member, declared.scope)...)
		}
		r.messages[message] = fields
		delete(r.unfinished, message)
	}
	return message
}

func (r *release) fieldsOf(member *ast.Field, in scope) []field {
	isEmbedded := member.Names == nil
	if isEmbedded && baseName(member.Type) == "TypeMeta" {
		return []field{{0, "apiVersion", jsonOnly}, {0, "kind", jsonOnly}}
	}
	tag := reflect.StructTag(must(strconv.Unquote(member.Tag.Value)))
	options := strings.Split(tag.Get("json"), ",")
	name := options[0]
	switch {
	case name == "-":
		return nil
	case name == "" && isEmbedded:
		name = "-"
	case name == "":
		name = member.Names[0].Name
	}

	protobuf := strings.Split(tag.Get("protobuf"), ",")
	if len(protobuf) < 2 {
		return []field{{0, name, jsonOnly}}
	}
	kind := r.kindOf(member.Type, in)
	omitsZero := slices.Contains(options, "omitzero")
	switch {
	case !isStruct(kind):
		if omitsZero || slices.Contains(options, "omitempty") {
			name += "?"
		}
	case omitsZero && strings.HasSuffix(kind, "time"):
		name += "?"
	case omitsZero:
		kind = jsonOnly
	}
	return []field{{must(strconv.Atoi(protobuf[1])), name, kind}}
}

// isStruct says whether a kind is a Go struct, which omitempty never leaves out.
func isStruct(kind string) bool {
	return !strings.ContainsAny(kind[:1], "*[{") && !slices.Contains([]string{"bool", "int", "text", "bytes"}, kind)
}

// Finds the type declarations in a release's Go packages. Nothing is compiled.
package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

type goPackage struct {
	// The import path, such as k8s.io/api/apps/v1.
	path string
	// The value of the constant GroupName.
	group string
	types map[string]declaration
	// The types that write their own JSON.
	marshallers map[string]bool
}

type declaration struct {
	ast.Expr
	scope
}

// A scope gives meaning to the names in one file.
type scope struct {
	pkg     *goPackage
	imports map[string]string
}

func (r *release) load(importPath string) *goPackage {
	if known, ok := r.packages[importPath]; ok {
		return known
	}
	pkg := &goPackage{path: importPath, types: map[string]declaration{}, marshallers: map[string]bool{}}
	r.packages[importPath] = pkg
	folder := filepath.Join(r.folder, strings.TrimPrefix(importPath, "k8s.io/"))
	for _, file := range must(filepath.Glob(filepath.Join(folder, "*.go"))) {
		if !strings.HasSuffix(file, "_test.go") && !strings.HasSuffix(file, ".pb.go") {
			pkg.read(must(parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)))
		}
	}
	return pkg
}

func (pkg *goPackage) read(file *ast.File) {
	in := scope{pkg, map[string]string{}}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ImportSpec:
			imported := must(strconv.Unquote(node.Path.Value))
			name := path.Base(imported)
			if node.Name != nil {
				name = node.Name.Name
			}
			in.imports[name] = imported
		case *ast.TypeSpec:
			pkg.types[node.Name.Name] = declaration{node.Type, in}
		case *ast.ValueSpec:
			if node.Names[0].Name == "GroupName" {
				pkg.group = must(strconv.Unquote(node.Values[0].(*ast.BasicLit).Value))
			}
		case *ast.FuncDecl:
			if node.Recv != nil && (node.Name.Name == "MarshalJSON" || node.Name.Name == "MarshalText") {
				pkg.marshallers[baseName(node.Recv.List[0].Type)] = true
			}
			return false
		}
		return true
	})
}

// apiVersion is such as v1 or apps/v1.
func (pkg *goPackage) apiVersion() string {
	return path.Join(pkg.group, path.Base(pkg.path))
}

// baseName is a type's name, without its package or pointer.
func baseName(expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return baseName(expr.X)
	case *ast.SelectorExpr:
		return expr.Sel.Name
	case *ast.Ident:
		return expr.Name
	}
	return ""
}

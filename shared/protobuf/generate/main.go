// Prints ../src/table.txt, from the Go source of each Kubernetes release:
//
//	go run . "$(../../../tests/lab/tool kubernetes-api)"
//
// That folder has one for each minor version, with the modules api and apimachinery in it.
package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const header = `# The fields of Kubernetes' stable kinds. ../generate writes this file, and table.rs describes its format.
# It is derived from k8s.io/api and k8s.io/apimachinery, which are Copyright The Kubernetes Authors,
# and licensed under the Apache License, Version 2.0.`

// A row is a field as some consecutive releases have it.
type row struct {
	field
	first, last int
}

func main() {
	folder := os.Args[1]
	minors := minorVersions(folder)
	rows := map[string][]row{}
	for _, minor := range minors {
		for name, fields := range readRelease(filepath.Join(folder, strconv.Itoa(minor))) {
			rows[name] = extend(rows[name], fields, minor)
		}
	}

	oldest, newest := minors[0], minors[len(minors)-1]
	fmt.Printf("%s\nreleases %d-%d\n", header, oldest, newest)
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		fmt.Printf("\n%s\n", name)
		slices.SortStableFunc(rows[name], func(a, b row) int { return cmp.Compare(a.number, b.number) })
		for _, row := range rows[name] {
			fmt.Printf("%d %s %s", row.number, row.name, row.kind)
			if row.first != oldest || row.last != newest {
				fmt.Printf(" %d-%d", row.first, row.last)
			}
			fmt.Println()
		}
	}
}

// extend adds one release's fields to the rows of the releases before it.
func extend(rows []row, fields []field, minor int) []row {
	for _, found := range fields {
		index := slices.IndexFunc(rows, func(known row) bool { return known.field == found && known.last == minor-1 })
		if index < 0 {
			rows = append(rows, row{found, minor, minor})
		} else {
			rows[index].last = minor
		}
	}
	return rows
}

func minorVersions(folder string) []int {
	var minors []int
	for _, entry := range must(os.ReadDir(folder)) {
		if minor, err := strconv.Atoi(entry.Name()); err == nil {
			minors = append(minors, minor)
		}
	}
	slices.Sort(minors)
	return minors
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

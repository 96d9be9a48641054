// Turns a Node or a Pod from JSON into protobuf with Kubernetes' own encoder, for the benchmark's replay server.
// It reads standard input, and writes the bare message.
package main

import (
	"encoding/json"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
)

type message interface {
	Marshal() ([]byte, error)
}

func main() {
	kinds := map[string]message{"Node": &corev1.Node{}, "Pod": &corev1.Pod{}}
	if len(os.Args) != 2 || kinds[os.Args[1]] == nil {
		log.Fatal("usage: to-protobuf Node|Pod")
	}
	object := kinds[os.Args[1]]

	decoder := json.NewDecoder(os.Stdin)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(object); err != nil {
		log.Fatal(err)
	}
	bytes, err := object.Marshal()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := os.Stdout.Write(bytes); err != nil {
		log.Fatal(err)
	}
}

// A Node controller at its lightest, doing what the forwarder does for node-tagger. It reads a
// streaming list as protobuf, with the core client alone and a transform that keeps only the
// chosen fields, and sends each Node to SQS as the same CloudEvent, in full batches.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	batchSize = 10
	// As many as the SDK keeps connections for, so that none is opened twice.
	callsAtOnce = 10
	// How long a batch waits to be filled.
	linger = 10 * time.Millisecond
)

type message = types.SendMessageBatchRequestEntry

type event struct {
	SpecVersion     string `json:"specversion"`
	ID              string `json:"id"`
	Source          string `json:"source"`
	Type            string `json:"type"`
	Subject         string `json:"subject"`
	Time            string `json:"time"`
	DataContentType string `json:"datacontenttype"`
	Route           string `json:"route"`
	Fieldset        string `json:"fieldset"`
	PartitionKey    string `json:"partitionkey"`
	Data            data   `json:"data"`
}

type data struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     corev1.NodeSpec   `json:"spec"`
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func trim(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:              node.Name,
			UID:               node.UID,
			ResourceVersion:   node.ResourceVersion,
			CreationTimestamp: node.CreationTimestamp,
			Labels:            map[string]string{"team": node.Labels["team"]},
		},
		Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID},
	}, nil
}

func messageFor(node *corev1.Node, change string) message {
	hash := sha256.Sum256([]byte(string(node.UID) + node.ResourceVersion + change))
	id := hex.EncodeToString(hash[:16])
	group := "bench/Node/" + node.Name
	body := must(json.Marshal(event{
		SpecVersion:     "1.0",
		ID:              id,
		Source:          "/clusters/bench",
		Type:            "watchpost.object." + change,
		Subject:         "/api/v1/nodes/" + node.Name,
		Time:            time.Now().UTC().Format("2006-01-02T15:04:05.000Z"),
		DataContentType: "application/json",
		Route:           "node-tagger",
		Fieldset:        "0123456789abcdef",
		PartitionKey:    group,
		Data:            data{metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, node.ObjectMeta, node.Spec},
	}))
	return message{MessageBody: aws.String(string(body)), MessageGroupId: &group, MessageDeduplicationId: &id}
}

func gather(messages <-chan message, batches chan<- []message) {
	for first := range messages {
		batch := append(make([]message, 0, batchSize), first)
		deadline := time.After(linger)
	filling:
		for len(batch) < batchSize {
			select {
			case next := <-messages:
				batch = append(batch, next)
			case <-deadline:
				break filling
			}
		}
		batches <- batch
	}
}

func send(client *sqs.Client, queueURL string, batches <-chan []message) {
	for batch := range batches {
		for position := range batch {
			batch[position].Id = aws.String(strconv.Itoa(position))
		}
		must(client.SendMessageBatch(context.Background(), &sqs.SendMessageBatchInput{QueueUrl: &queueURL, Entries: batch}))
	}
}

func nodeInformer() cache.SharedInformer {
	scheme := runtime.NewScheme()
	must(scheme, corev1.AddToScheme(scheme))
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()

	nodes := cache.NewListWatchFromClient(must(rest.RESTClientFor(config)), "nodes", "", fields.Everything())
	informer := cache.NewSharedInformer(nodes, &corev1.Node{}, 0)
	must(informer, informer.SetTransform(trim))
	return informer
}

// The one argument is the queue's URL.
func main() {
	config := must(awsconfig.LoadDefaultConfig(context.Background()))
	// The SDK for Rust checks no checksum either.
	client := sqs.NewFromConfig(config, func(options *sqs.Options) { options.DisableMessageChecksumValidation = true })
	messages := make(chan message, batchSize*callsAtOnce)
	batches := make(chan []message)
	go gather(messages, batches)
	for range callsAtOnce {
		go send(client, os.Args[1], batches)
	}

	informer := nodeInformer()
	must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { messages <- messageFor(object.(*corev1.Node), "added") },
		UpdateFunc: func(before, after any) {
			old, node := before.(*corev1.Node), after.(*corev1.Node)
			if old.Labels["team"] != node.Labels["team"] || old.Spec.ProviderID != node.Spec.ProviderID {
				messages <- messageFor(node, "changed")
			}
		},
	}))
	informer.Run(wait.NeverStop)
}

// A Node informer at its lightest: protobuf, the core client alone, and a transform that keeps
// two fields. It prints "synced" once its handler has seen every Node.
package main

import (
	"fmt"
	"log"
	"os"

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

func trim(object any) (any, error) {
	node, ok := object.(*corev1.Node)
	if !ok {
		return object, nil
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:            node.Name,
			ResourceVersion: node.ResourceVersion,
			Labels:          map[string]string{"team": node.Labels["team"]},
		},
		Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID},
	}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	scheme := runtime.NewScheme()
	must(scheme, corev1.AddToScheme(scheme))
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()

	nodes := cache.NewListWatchFromClient(must(rest.RESTClientFor(config)), "nodes", "", fields.Everything())
	informer := cache.NewSharedInformer(nodes, &corev1.Node{}, 0)
	must(informer, informer.SetTransform(trim))
	handler := must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {}}))

	go informer.Run(wait.NeverStop)
	cache.WaitForCacheSync(wait.NeverStop, handler.HasSynced)
	fmt.Println("synced")
	select {}
}

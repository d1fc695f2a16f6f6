// Reads an AKS node config, and prints as JSON the variables that AgentBaker would give the image's scripts, or fails
// with its complaint. The scripts are never run.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"strings"

	"github.com/Azure/agentbaker/aks-node-controller/parser"
	aksnodeconfig "github.com/Azure/agentbaker/aks-node-controller/pkg/gen/aksnodeconfig/v1"
	"github.com/Azure/agentbaker/aks-node-controller/pkg/nodeconfigutils"
	"google.golang.org/protobuf/encoding/protojson"
)

func variables(text []byte) (map[string]string, error) {
	config := &aksnodeconfig.Configuration{}
	// Stricter than the image, which drops a field that it does not know without a word.
	if err := protojson.Unmarshal(text, config); err != nil {
		return nil, err
	}
	if err := nodeconfigutils.Validate(config); err != nil {
		return nil, err
	}
	command, err := parser.BuildCSECmd(context.Background(), config, nil)
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	for _, pair := range command.Env {
		name, value, _ := strings.Cut(pair, "=")
		found[name] = value
	}
	return found, nil
}

func main() {
	// Without a PATH the parser cannot start containerd to ask its version.
	os.Clearenv()
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	found, err := variables(text)
	if err != nil {
		log.Fatal(err)
	}
	if err := json.NewEncoder(os.Stdout).Encode(found); err != nil {
		log.Fatal(err)
	}
}

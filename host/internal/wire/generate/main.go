// Command generate writes the Go code for extension.proto. It stands in for
// protoc, and has a module of its own so that the product does not depend on its tools.
package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

const sourceDir, source, outputDir = "../../../extension", "extension.proto", ".."

func main() {
	compiler := protocompile.Compiler{
		Resolver:       &protocompile.SourceResolver{ImportPaths: []string{sourceDir}},
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(context.Background(), source)
	if err != nil {
		log.Fatal(err)
	}
	request, err := proto.Marshal(&pluginpb.CodeGeneratorRequest{
		FileToGenerate: []string{source},
		Parameter:      proto.String("paths=source_relative"),
		ProtoFile:      []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(files[0])},
	})
	if err == nil {
		err = errors.Join(run("protoc-gen-go", request), run("protoc-gen-go-grpc", request))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(tool string, request []byte) error {
	command := exec.CommandContext(context.Background(), "go", "tool", tool) //nolint:gosec // It is one of two names above.
	command.Stdin, command.Stderr = bytes.NewReader(request), os.Stderr
	output, err := command.Output()
	var response pluginpb.CodeGeneratorResponse
	if err := errors.Join(err, proto.Unmarshal(output, &response)); err != nil {
		return err
	}
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, file := range response.File {
		err = errors.Join(err, os.WriteFile(filepath.Join(outputDir, file.GetName()), []byte(file.GetContent()), 0o600))
	}
	return err
}

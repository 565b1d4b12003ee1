// Encodes a text through the service, and decodes it again.
//
//	go run ./service http://localhost:8000 'Hello, world'
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

type Text struct {
	Text string `json:"text"`
}

type IDs struct {
	IDs []uint32 `json:"ids"`
}

// Go keeps only two idle connections by default, so a busy caller would open new ones all the time.
var client = &http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 90 * time.Second},
}

func post(url string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return json.Unmarshal(body, reply)
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: service URL TEXT")
	}
	url, text := os.Args[1], os.Args[2]

	var encoded IDs
	if err := post(url+"/encode", Text{text}, &encoded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(encoded.IDs)

	var decoded Text
	if err := post(url+"/decode", encoded, &decoded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(decoded.Text)
}

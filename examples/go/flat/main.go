// Loads a flat export, and prints the ids of some tokens.
//
//	tokmap export openai-community/gpt2 -o tokenizer.bin
//	go run ./flat tokenizer.bin Hello Ġworld
package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
)

type Tokenizer struct {
	MaxLength      int64 // 0 if the model states none.
	Vocab, Special map[string]int64
	Config         struct{ Model struct{ Type string } }
}

// A reader keeps its first error, so that one check at the end is enough.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) take(size int64) (taken []byte) {
	if r.err != nil || size < 0 || size > int64(len(r.rest)) {
		r.err = io.ErrUnexpectedEOF
		return make([]byte, 8)
	}
	taken, r.rest = r.rest[:size], r.rest[size:]
	return taken
}

func (r *reader) integer() int64 {
	return int64(binary.LittleEndian.Uint64(r.take(8)))
}

func (r *reader) tokens() map[string]int64 {
	ids := map[string]int64{}
	for left := r.integer(); left > 0 && r.err == nil; left-- {
		token := string(r.take(r.integer()))
		ids[token] = r.integer()
	}
	return ids
}

func load(path string) (*Tokenizer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := reader{rest: data}
	tokenizer := &Tokenizer{MaxLength: r.integer(), Vocab: r.tokens(), Special: r.tokens()}
	config := r.take(r.integer())
	if r.err != nil {
		return nil, fmt.Errorf("%s: %w", path, r.err)
	}
	return tokenizer, json.Unmarshal(config, &tokenizer.Config)
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: flat FILE [TOKEN...]")
	}
	tokenizer, err := load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, %d tokens, %d special, maximum length %d\n",
		tokenizer.Config.Model.Type, len(tokenizer.Vocab), len(tokenizer.Special), tokenizer.MaxLength)
	for _, token := range os.Args[2:] {
		id, found := tokenizer.Vocab[token]
		if !found {
			log.Fatalf("%q is not a token", token)
		}
		fmt.Println(token, id)
	}
}

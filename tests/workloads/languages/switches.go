// Spends its time on the runtime's own stack. The program's name says how.
package main

import (
	"os"
	"runtime"
	"strings"
	"time"
)

//go:noinline
func trace() {
	text := make([]byte, 4096)
	for i := 0; i < 150_000; i++ {
		runtime.Stack(text, false)
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 4_000_000; i++ {
		time.Now()
	}
}

func main() {
	if strings.HasSuffix(os.Args[0], "clock") {
		readClock()
	} else {
		trace()
	}
}

package main

// static void total(void) { for (volatile int i = 0; i < 100000; i++) {} }
import "C"

//go:noinline
func checkout() {
	for i := 0; i < 3000; i++ {
		C.total()
	}
}

func main() {
	checkout()
}

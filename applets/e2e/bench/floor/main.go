// Floor is the least that a Go program can do to queue a message durably. The
// benchmark states its results as multiples of this program's time.
package main

import (
	"errors"
	"os"
)

func main() {
	dir := os.Args[1]
	file, err := os.Create(dir + "/message.tmp")
	check(err)
	_, err = file.Write(make([]byte, 300))
	check(errors.Join(err, file.Sync(), file.Close(), os.Rename(dir+"/message.tmp", dir+"/message")))
	folder, err := os.Open(dir)
	check(err)
	check(folder.Sync())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

module example.com/tokmap

go 1.19

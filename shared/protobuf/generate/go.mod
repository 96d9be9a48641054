module watchpost/generate

go 1.24

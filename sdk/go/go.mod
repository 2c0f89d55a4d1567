module rolecast

go 1.24

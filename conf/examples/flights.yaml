# Flights that left New York in January and February 2013. data/README.md credits the source.
name: flights
source:
  path: data/flights.csv.gz
lookups:
  airline:
    path: data/airlines.csv
    keys: {carrier: carrier}
columns:
  flight_date: make_date(year, month, day)
dimensions: [flight_date, month, hour, carrier, origin, dest]
derived: [airline.name]
measures:
  flights: count(*)
  miles: sum(distance)
  delay: avg(arr_delay)
  worst_delay: max(dep_delay)
  planes: count(distinct tailnum)
aggregation_groups:
  - hierarchies: [[month, flight_date]]
partition: flight_date

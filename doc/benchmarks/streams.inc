Measured by ``python -m benchmarks streams`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: NLL or log loss on a random quarter of the rows, after the stream
   :header-rows: 1
   :stub-columns: 1

   * -
     - stream
     - refit
     - excess
     - SGD
     - MLP
     - running coverage
   * - CPS1988, shuffled
     - 6.75
     - 6.67
     - 0.08
     - 7.75
     - 7.73
     - 89%
   * - CPS1988, by region
     - 6.78
     - 6.67
     - 0.11
     - 7.67
     - 7.67
     - 89%
   * - car_prices, shuffled
     - 8.76
     - 8.71
     - 0.05
     - 9.57
     - 10.5
     - 93%
   * - car_prices, by Cylinder
     - 8.75
     - 8.71
     - 0.04
     - 9.77
     - 10.5
     - 78%
   * - hotel_rates, shuffled
     - 3.83
     - 3.69
     - 0.14
     - 4.58
     - 4.71
     - 92%
   * - hotel_rates, by arrival_date
     - 3.92
     - 3.69
     - 0.23
     - 5.35
     - 5.51
     - 89%
   * - scorecard, shuffled
     - 9.62
     - 9.52
     - 0.10
     - 10.5
     - 10.5
     - 94%
   * - scorecard, by state_abbr
     - 9.65
     - 9.52
     - 0.13
     - 10.5
     - 10.5
     - 92%
   * - airfare, shuffled
     - 4.29
     - 4.11
     - 0.18
     - 5.46
     - 5.47
     - 94%
   * - airfare, by id
     - 4.29
     - 4.11
     - 0.18
     - 5.54
     - 5.49
     - 96%
   * - gapminder, shuffled
     - 1.37
     - 0.28
     - 1.09
     - 2.86
     - 2.76
     - 95%
   * - gapminder, by year
     - 1.61
     - 0.28
     - 1.33
     - 2.96
     - 3.26
     - 93%
   * - nycflights, shuffled
     - 4.19
     - 4.17
     - 0.02
     - 4.37
     - 4.71
     - 92%
   * - nycflights, by month
     - 4.17
     - 4.17
     - 0.01
     - 4.36
     - 4.92
     - 91%
   * - NMES1988, shuffled
     - 2.67
     - 2.67
     - -0.00
     - 3.27
     - 3.28
     - 94%
   * - NMES1988, by region
     - 2.67
     - 2.67
     - -0.00
     - 3.28
     - 3.29
     - 94%
   * - Chile, shuffled
     - 0.854
     - 0.852
     - 0.00
     - 0.926
     - 1.28
     - 95%
   * - Chile, by class
     - 0.858
     - 0.852
     - 0.01
     - 2.44
     - 1.62
     - 86%
   * - email, shuffled
     - 0.15
     - 0.143
     - 0.01
     - 0.222
     - 0.378
     - 99%
   * - email, by class
     - 0.142
     - 0.143
     - -0.00
     - 1.49
     - 0.353
     - 95%
   * - Benefits, shuffled
     - 0.593
     - 0.592
     - 0.00
     - 0.603
     - 0.615
     - 100%
   * - Benefits, by state
     - 0.592
     - 0.592
     - 0.00
     - 0.637
     - 0.612
     - 99%
   * - VerbAgg, shuffled
     - 0.824
     - 0.786
     - 0.04
     - 0.939
     - 0.927
     - 98%
   * - VerbAgg, by id
     - 0.79
     - 0.786
     - 0.00
     - 0.976
     - 0.947
     - 98%

.. list-table:: Time, and the size of the final pickle
   :header-rows: 1
   :stub-columns: 1

   * -
     - stream, s
     - a batch, s
     - refit, s
     - SGD, s
     - MLP, s
     - MB
   * - CPS1988, shuffled
     - 10.22
     - 0.06
     - 4.03
     - 0.03
     - 0.05
     - 6.65
   * - CPS1988, by region
     - 10.69
     - 0.08
     - 4.03
     - 0.04
     - 0.05
     - 7.15
   * - car_prices, shuffled
     - 4.37
     - 0.06
     - 1.04
     - 0.01
     - 0.01
     - 6.76
   * - car_prices, by Cylinder
     - 5.12
     - 0.06
     - 1.04
     - 0.01
     - 0.02
     - 7.26
   * - hotel_rates, shuffled
     - 16.93
     - 0.09
     - 5.96
     - 0.04
     - 0.12
     - 7.41
   * - hotel_rates, by arrival_date
     - 16.21
     - 0.08
     - 5.96
     - 0.05
     - 0.12
     - 7.41
   * - scorecard, shuffled
     - 15.39
     - 0.10
     - 4.85
     - 0.08
     - 0.46
     - 7.57
   * - scorecard, by state_abbr
     - 15.10
     - 0.10
     - 4.85
     - 0.07
     - 0.52
     - 7.54
   * - airfare, shuffled
     - 11.32
     - 0.09
     - 3.29
     - 0.02
     - 0.08
     - 7.30
   * - airfare, by id
     - 13.39
     - 0.08
     - 3.29
     - 0.02
     - 0.08
     - 7.30
   * - gapminder, shuffled
     - 13.16
     - 0.05
     - 7.36
     - 0.03
     - 0.06
     - 6.95
   * - gapminder, by year
     - 16.87
     - 0.08
     - 7.36
     - 0.03
     - 0.07
     - 7.45
   * - nycflights, shuffled
     - 12.71
     - 0.07
     - 5.06
     - 0.06
     - 0.27
     - 7.31
   * - nycflights, by month
     - 13.08
     - 0.07
     - 5.06
     - 0.06
     - 0.27
     - 7.30
   * - NMES1988, shuffled
     - 9.40
     - 0.06
     - 2.81
     - 0.02
     - 0.03
     - 6.78
   * - NMES1988, by region
     - 9.58
     - 0.07
     - 2.81
     - 0.01
     - 0.03
     - 7.28
   * - Chile, shuffled
     - 2.73
     - 0.04
     - 0.52
     - 0.04
     - 0.04
     - 2.30
   * - Chile, by class
     - 3.92
     - 0.03
     - 0.52
     - 0.03
     - 0.04
     - 2.30
   * - email, shuffled
     - 3.22
     - 0.03
     - 0.67
     - 0.02
     - 0.05
     - 1.73
   * - email, by class
     - 4.07
     - 0.04
     - 0.67
     - 0.02
     - 0.05
     - 1.35
   * - Benefits, shuffled
     - 3.12
     - 0.02
     - 0.60
     - 0.03
     - 0.08
     - 1.25
   * - Benefits, by state
     - 3.58
     - 0.04
     - 0.60
     - 0.03
     - 0.06
     - 1.63
   * - VerbAgg, shuffled
     - 4.69
     - 0.03
     - 1.56
     - 0.10
     - 0.15
     - 1.76
   * - VerbAgg, by id
     - 6.22
     - 0.05
     - 1.56
     - 0.08
     - 0.12
     - 2.27

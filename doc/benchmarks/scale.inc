Measured by ``python -m benchmarks scale`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Friedman's first problem with 50 columns; the best possible NLL is 1.42
   :header-rows: 1
   :stub-columns: 1

   * - rows
     - fit, s
     - peak, GB
     - predict, s
     - peak after predict, GB
     - NLL
   * - INRLaplace, 10,000
     - 2.31
     - 0.50
     - 0.24
     - 0.50
     - 1.51
   * - INRLaplace, 100,000
     - 21.75
     - 0.62
     - 1.26
     - 0.62
     - 1.43
   * - INRLaplace, 1,000,000
     - 55.43
     - 1.61
     - 12.51
     - 1.61
     - 1.42
   * - SFR, 10,000
     - 5.21
     - 0.59
     - 2.07
     - 0.59
     - 1.51
   * - SFR, 100,000
     - 34.01
     - 0.61
     - 10.38
     - 0.61
     - 1.43
   * - SFR, 1,000,000
     - 205.51
     - 1.52
     - 94.76
     - 1.52
     - 1.42

Measured by ``python -m benchmarks mechanisms --data DIRECTORY`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: The change when one mechanism is removed
   :header-rows: 1
   :stub-columns: 1

   * - removed
     - protocol
     - cases
     - NLL
     - worst case
     - RMSE
     - coverage
   * - numeric distance term
     - real tables, regression
     - 26
     - -0.000 ±0.000
     - +0.00
     - -0.0%
     - 93.8% → 93.8%
   * - numeric distance term
     - real tables, classification
     - 14
     - +0.000 ±0.000
     - +0.00
     -
     -
   * - numeric distance term
     - few rows, regression
     - 26
     - +0.000 ±0.001
     - +0.01
     - +0.0%
     - 89.1% → 88.9%
   * - numeric distance term
     - few rows, classification
     - 14
     - +0.001 ±0.000
     - +0.01
     -
     -
   * - numeric distance term
     - gap splits, regression
     - 22
     - +0.002 ±0.051
     - +0.87
     - -1.1%
     - 81.0% → 79.6%
   * - numeric distance term
     - beyond the range, regression
     - 5
     - -0.033 ±0.043
     - +0.04
     - -0.0%
     - 93.3% → 91.5%
   * - numeric distance term
     - beyond the range, classification
     - 3
     - +0.027 ±0.039
     - +0.10
     -
     -
   * - time term
     - later rows, regression
     - 8
     - +0.137 ±0.106
     - +0.81
     - -0.0%
     - 97.2% → 76.4%
   * - input distance term
     - shifted inputs, classification
     - 3
     - +1.061 ±0.961
     - +2.97
     -
     -
   * - Fourier term
     - sorted streams, regression
     - 8
     - +0.271 ±0.213
     - +1.74
     - +15.9%
     - 91.2% → 94.5%
   * - Fourier term
     - sorted streams, classification
     - 4
     - +0.000 ±0.000
     - +0.00
     -
     -
   * - Fourier term's noise
     - sorted streams, regression
     - 8
     - +0.053 ±0.037
     - +0.25
     - -0.0%
     - 91.2% → 94.0%
   * - level term
     - sorted streams, regression
     - 8
     - +0.068 ±0.086
     - +0.66
     - +5.4%
     - 91.2% → 92.1%
   * - level term
     - sorted streams, classification
     - 4
     - +0.008 ±0.008
     - +0.03
     -
     -
   * - ensemble inflation
     - real tables, regression
     - 26
     - +0.001 ±0.001
     - +0.02
     - +0.0%
     - 93.8% → 93.8%
   * - ensemble inflation
     - few rows, regression
     - 26
     - +0.003 ±0.003
     - +0.08
     - +0.0%
     - 89.1% → 88.8%
   * - ensemble inflation
     - gap splits, regression
     - 22
     - +0.253 ±0.146
     - +2.34
     - +0.4%
     - 81.0% → 78.9%
   * - imputation inflation
     - missing values, regression
     - 5
     - -0.099 ±0.053
     - +0.00
     - -1.6%
     - 96.0% → 95.1%
   * - imputation inflation
     - missing values, classification
     - 3
     - -0.002 ±0.001
     - -0.00
     -
     -
   * - imputation inflation
     - unseen levels, regression
     - 6
     - +1.540 ±0.252
     - +2.37
     - +0.0%
     - 88.2% → 85.1%
   * - variance limit
     - real tables, regression
     - 26
     - +0.041 ±0.034
     - +0.87
     - +7.9%
     - 93.8% → 92.6%
   * - variance limit
     - real tables, classification
     - 14
     - +0.000 ±0.000
     - +0.00
     -
     -
   * - variance limit
     - few rows, regression
     - 26
     - +0.002 ±0.005
     - +0.10
     - +0.0%
     - 89.1% → 89.2%
   * - variance limit
     - few rows, classification
     - 14
     - +0.012 ±0.009
     - +0.12
     -
     -
   * - variance limit
     - gap splits, regression
     - 22
     - -0.005 ±0.004
     - +0.01
     - +0.1%
     - 81.0% → 81.2%
   * - variance limit
     - shifted inputs, classification
     - 3
     - +0.021 ±0.022
     - +0.07
     -
     -
   * - small-sample correction
     - few rows, regression
     - 26
     - +0.027 ±0.021
     - +0.51
     - +0.0%
     - 89.1% → 87.8%
   * - small-sample correction
     - few rows, classification
     - 14
     - -0.039 ±0.013
     - +0.02
     -
     -
   * - small-sample correction
     - pure noise, regression
     - 12
     - +0.199 ±0.125
     - +1.25
     - +0.2%
     - 87.1% → 80.0%
   * - small-sample correction
     - pure noise, classification
     - 12
     - +0.029 ±0.014
     - +0.17
     -
     -
   * - calibration beyond the noise level
     - real tables, regression
     - 26
     - +0.027 ±0.014
     - +0.36
     - +0.8%
     - 93.8% → 93.9%
   * - calibration beyond the noise level
     - real tables, classification
     - 14
     - +0.004 ±0.003
     - +0.04
     -
     -
   * - calibration beyond the noise level
     - few rows, regression
     - 26
     - +0.001 ±0.011
     - +0.10
     - +0.8%
     - 89.1% → 91.1%
   * - calibration beyond the noise level
     - few rows, classification
     - 14
     - -0.007 ±0.007
     - +0.03
     -
     -
   * - calibration beyond the noise level
     - gap splits, regression
     - 22
     - +0.047 ±0.026
     - +0.41
     - +1.0%
     - 81.0% → 83.3%
   * - total matching
     - real tables, regression
     - 26
     - -0.001 ±0.000
     - +0.00
     - +0.2%
     - 93.8% → 93.9%
   * - total matching
     - few rows, regression
     - 26
     - -0.012 ±0.009
     - +0.04
     - +1.2%
     - 89.1% → 90.1%
   * - total matching
     - gap splits, regression
     - 22
     - -0.002 ±0.002
     - +0.01
     - -0.0%
     - 81.0% → 80.9%
   * - widest tied prior
     - real tables, regression
     - 26
     - -0.001 ±0.001
     - +0.01
     - +0.0%
     - 93.8% → 93.8%
   * - widest tied prior
     - real tables, classification
     - 14
     - +0.001 ±0.001
     - +0.01
     -
     -
   * - widest tied prior
     - few rows, regression
     - 26
     - +0.013 ±0.006
     - +0.10
     - -0.3%
     - 89.1% → 88.2%
   * - widest tied prior
     - few rows, classification
     - 14
     - -0.008 ±0.005
     - +0.01
     -
     -
   * - widest tied prior
     - gap splits, regression
     - 22
     - +0.027 ±0.011
     - +0.20
     - +0.1%
     - 81.0% → 79.8%
   * - SFR's mean precision
     - sorted streams, regression
     - 8
     - +0.022 ±0.010
     - +0.06
     - +2.1%
     - 91.2% → 90.5%
   * - SFR's mean precision
     - sorted streams, classification
     - 4
     - -0.004 ±0.002
     - -0.00
     -
     -
   * - noise change point
     - sorted streams, regression
     - 8
     - +0.000 ±0.000
     - +0.00
     - +0.0%
     - 91.2% → 91.2%
   * - noise change point
     - noise increase, regression
     - 3
     - +1.236 ±0.080
     - +1.39
     - +0.2%
     - 91.6% → 49.6%
   * - robust weights and stored curvature
     - sorted streams, regression
     - 8
     - +0.001 ±0.000
     - +0.00
     - -0.0%
     - 91.2% → 91.1%
   * - robust weights and stored curvature
     - sorted streams, classification
     - 4
     - +0.015 ±0.013
     - +0.05
     -
     -
   * - robust weights and stored curvature
     - mistyped targets, regression
     - 3
     - +3.137 ±0.098
     - +3.27
     - +5139.4%
     - 91.0% → 92.4%

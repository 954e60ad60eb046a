Measured by ``python -m benchmarks real`` on AMD EPYC, torch 2.13.0+cpu, scikit-learn 1.9.1.

.. list-table:: Loss relative to the best peer on each table
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - SFR
     - linear
     - forest
     - LightGBM
     - CatBoost
     - CatBoost quantiles
   * - regression, geometric mean
     - 0.925
     - 0.922
     - 1.362
     - 1.080
     - 1.128
     - 1.124
     - 1.093
   * - classification, geometric mean
     - 1.009
     - 1.009
     - 1.072
     - 1.046
     - 1.014
     - 1.028
     -
   * - the worst table
     - 1.110
     - 1.127
     - 5.441
     - 2.038
     - 2.224
     - 1.665
     - 1.651
   * - regression tables won, of 26
     - 22
     - 24
     - 2
     - 12
     - 2
     - 3
     - 7
   * - classification tables won, of 14
     - 5
     - 5
     - 4
     - 3
     - 5
     - 2
     -

.. list-table:: The range over the regression tables
   :header-rows: 1
   :stub-columns: 1

   * -
     - INRLaplace
     - SFR
     - linear
     - forest
     - LightGBM
     - CatBoost
     - CatBoost quantiles
   * - coverage of 90% intervals
     - 91% to 100%
     - 89% to 100%
     - 80% to 91%
     - 90% to 99%
     - 86% to 92%
     - 84% to 91%
     - 61% to 89%
   * - targets above the 95th percentile
     - 0% to 8%
     - 0% to 8%
     - 4% to 10%
     - 0% to 9%
     - 4% to 8%
     - 4% to 9%
     - 4% to 31%
   * - negative bounds for a target that is never negative
     - 0% to 0%
     - 0% to 0%
     - 0% to 89%
     - 0% to 0%
     - 0% to 90%
     - 0% to 89%
     - 0% to 62%
   * - sum of the predictions over that of the test targets
     - 82% to 105%
     - 82% to 105%
     - 82% to 105%
     - 77% to 105%
     - 83% to 104%
     - 81% to 103%
     - 64% to 101%

.. list-table:: Table by table
   :header-rows: 1
   :stub-columns: 1

   * -
     - target
     - best peer's loss
     - INRLaplace
     - SFR
     - linear
     - forest
     - LightGBM
     - CatBoost
     - CatBoost quantiles
   * - CPS1988
     - positive
     - 172.6
     - 0.992
     - **0.991**
     - 1.096
     - 1.009
     - 1.035
     - 1.035
     - 1.000
   * - SaratogaHouses
     - positive
     - 2.902e+04
     - 0.963
     - **0.961**
     - 1.099
     - 1.014
     - 1.001
     - 1.000
     - 1.027
   * - hotel_rates
     - positive
     - 6.877
     - 0.985
     - **0.973**
     - 1.799
     - 1.268
     - 1.000
     - 1.046
     - 1.020
   * - car_prices
     - positive
     - 1161
     - 0.891
     - **0.872**
     - 1.419
     - 1.257
     - 1.118
     - 1.082
     - 1.000
   * - Forbes2000
     - positive
     - 3.561
     - 0.839
     - **0.831**
     - 1.644
     - 1.022
     - 1.127
     - 1.153
     - 1.000
   * - mlb1
     - positive
     - 4.047e+05
     - **0.957**
     - 0.968
     - 1.312
     - 1.000
     - 1.161
     - 1.224
     - 1.125
   * - scorecard
     - positive
     - 2591
     - **0.860**
     - 0.861
     - 1.676
     - 1.000
     - 1.262
     - 1.245
     - 1.218
   * - airfare
     - positive
     - 12.95
     - 0.798
     - **0.796**
     - 2.578
     - 1.000
     - 2.224
     - 1.645
     - 1.650
   * - gapminder
     - real
     - 0.4446
     - **0.578**
     - 0.584
     - 3.751
     - 2.038
     - 1.000
     - 1.665
     - 1.651
   * - bdims
     - real
     - 1.279
     - **0.958**
     - 0.975
     - 1.000
     - 1.469
     - 1.124
     - 1.175
     - 1.399
   * - BirthsSSA
     - real
     - 179.8
     - 0.759
     - **0.758**
     - 5.441
     - 1.326
     - 1.445
     - 1.000
     - 1.011
   * - nycflights
     - real
     - 9.949
     - 0.983
     - **0.982**
     - 1.012
     - 1.031
     - 1.018
     - 1.000
     - 1.008
   * - CASchools
     - real
     - 4.631
     - 1.027
     - 1.008
     - **1.000**
     - 1.038
     - 1.054
     - 1.038
     - 1.101
   * - InstEval
     - rating
     - 0.7488
     - 0.984
     - **0.981**
     - 1.017
     - 1.000
     - 1.030
     - 1.027
     - 1.020
   * - MedExp
     - zero-inflated
     - 140.6
     - 1.007
     - **0.999**
     - 1.187
     - 1.000
     - 1.124
     - 1.081
     - 1.003
   * - Tobacco
     - zero-inflated
     - 0.01125
     - 0.996
     - **0.994**
     - 1.134
     - 1.005
     - 1.101
     - 1.108
     - 1.000
   * - Workinghours
     - zero-inflated
     - 480.3
     - 0.978
     - **0.977**
     - 1.062
     - 1.000
     - 1.054
     - 1.062
     - 1.010
   * - CreditCard
     - zero-inflated
     - 114.6
     - **0.988**
     - 0.988
     - 1.057
     - 1.000
     - 1.048
     - 1.068
     - 1.018
   * - k401k
     - bounded
     - 7.666
     - **0.980**
     - 0.981
     - 1.124
     - 1.002
     - 1.088
     - 1.083
     - 1.000
   * - BudgetFood
     - bounded
     - 0.06969
     - 0.994
     - **0.994**
     - 1.084
     - 1.023
     - 1.020
     - 1.013
     - 1.000
   * - NMES1988
     - count
     - 2.835
     - **0.989**
     - 0.990
     - 1.057
     - 1.000
     - 1.037
     - 1.041
     - 1.001
   * - bioChemists
     - count
     - 0.9473
     - **0.984**
     - 0.985
     - 1.017
     - 1.000
     - 1.024
     - 1.037
     - 1.019
   * - medpar
     - count
     - 4.056
     - 1.003
     - **0.999**
     - 1.029
     - 1.000
     - 1.023
     - 1.029
     - 1.017
   * - grouseticks
     - count
     - 2.488
     - 1.028
     - 1.002
     - 1.221
     - **1.000**
     - 1.579
     - 1.506
     - 1.505
   * - crime1
     - count
     - 0.3344
     - 0.984
     - **0.976**
     - 1.200
     - 1.000
     - 1.137
     - 1.172
     - 1.012
   * - solder
     - count
     - 1.689
     - 0.738
     - **0.727**
     - 1.703
     - 1.008
     - 1.020
     - 1.016
     - 1.000
   * - attrition
     - class
     - 0.3255
     - 0.963
     - **0.956**
     - 1.000
     - 1.084
     - 1.072
     - 1.064
     -
   * - lending_club
     - class
     - 0.1778
     - 1.009
     - 1.009
     - **1.000**
     - 1.034
     - 1.028
     - 1.011
     -
   * - taxi
     - class
     - 0.2677
     - 1.012
     - 1.009
     - 1.039
     - 1.039
     - **1.000**
     - 1.015
     -
   * - smoking
     - class
     - 0.5167
     - **0.995**
     - 0.998
     - 1.005
     - 1.053
     - 1.000
     - 1.013
     -
   * - email
     - class
     - 0.148
     - 1.110
     - 1.127
     - 1.413
     - 1.063
     - **1.000**
     - 1.034
     -
   * - HMDA
     - class
     - 0.2643
     - 1.022
     - 1.020
     - 1.033
     - **1.000**
     - 1.004
     - 1.026
     -
   * - Chile
     - class
     - 0.832
     - 0.980
     - **0.978**
     - 1.000
     - 1.011
     - 1.024
     - 1.006
     -
   * - Heating
     - class
     - 1.134
     - 1.004
     - 1.010
     - 1.004
     - 1.034
     - **1.000**
     - 1.015
     -
   * - Yogurt
     - class
     - 0.3591
     - 1.067
     - 1.062
     - 1.335
     - 1.206
     - **1.000**
     - 1.182
     -
   * - Benefits
     - class
     - 0.5814
     - 1.001
     - 1.000
     - 1.009
     - **1.000**
     - 1.003
     - 1.001
     -
   * - Kershaw
     - class
     - 0.5305
     - 0.991
     - **0.989**
     - 1.206
     - 1.027
     - 1.036
     - 1.000
     -
   * - mn_police_use_of_force
     - class
     - 0.62
     - 1.010
     - 1.004
     - 1.024
     - **1.000**
     - 1.019
     - 1.026
     -
   * - VerbAgg
     - class
     - 0.7864
     - 0.974
     - **0.968**
     - 1.000
     - 1.015
     - 1.011
     - 1.018
     -
   * - Caravan
     - class
     - 0.2001
     - 1.002
     - 1.004
     - 1.047
     - 1.094
     - 1.004
     - **1.000**
     -

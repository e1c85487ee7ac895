// Runs statements through the JDBC driver, for test_stream_clients.py.
//
// The argument is a JDBC URL, and PGPASSWORD the password. Each line of input is a statement and its
// parameters, apart by tabs. Each line of output is the first column of its result, apart by spaces.

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.util.StringJoiner;

public class RunStatements {
    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        String password = System.getenv("PGPASSWORD");
        try (Connection connection = DriverManager.getConnection(arguments[0], "postgres", password)) {
            for (String line; (line = input.readLine()) != null; ) {
                String[] fields = line.split("\t");
                try (PreparedStatement statement = connection.prepareStatement(fields[0])) {
                    // Untyped, so that the server has to infer each parameter's type.
                    for (int i = 1; i < fields.length; i++)
                        statement.setObject(i, fields[i], Types.OTHER);
                    System.out.println(statement.execute() ? format(statement.getResultSet()) : "");
                }
            }
        }
    }

    private static String format(ResultSet result) throws SQLException {
        StringJoiner rows = new StringJoiner(" ");
        while (result.next())
            rows.add(result.getString(1));
        return rows.toString();
    }
}
